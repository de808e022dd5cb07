// A rule's line is a row of sections: a basic option such as `! -s 10.0.0.0/8`, or `-m`, `-j` or `-g` with its options.
import type { Extension } from "./extensions.ts";
import type { Option } from "./options.ts";
import { wordsOf } from "./save-file.ts";

/** Options whose value is free text. iptables-save leaves that unquoted where it can, so it may look like an option. */
const TAKES_TEXT = [
  "-i",
  "-o",
  "--comment",
  "--log-prefix",
  "--nflog-prefix",
  "--name",
  "--match-set",
  "--nfacct-name",
  "--hashlimit-name",
  "--physdev-in",
  "--physdev-out",
];

const QUOTED = String.raw`"[^"\\]*(?:\\.[^"\\]*)*"`;
const WITH_TEXT = String.raw`(?:${TAKES_TEXT.join("|")}) +(?:${QUOTED}|\S+)`;
const NEXT_SECTION = "(?:! )?-[a-z](?: |$)";
const SECTION = new RegExp(
  String.raw`(?:! )?(?:${WITH_TEXT}|\S+)(?: +(?!${NEXT_SECTION})(?:${WITH_TEXT}|${QUOTED}|\S+))*`,
  "gs",
);

/** The sections after `-A CHAIN`. */
export function sectionsOf(line: string): readonly string[] {
  const start = line.indexOf(" ", "-A ".length);
  return start < 0 ? [] : (line.slice(start).match(SECTION) ?? []);
}

export function parseSection(section: string): Extension {
  const words = wordsOf(section);
  const type = words[0] === "-m" ? "match" : words[0] === "-j" ? "target" : "basic";
  const name = type === "basic" ? "" : (words.splice(0, 2)[1] ?? "");
  const options: (Option & { values: string[]; isQuoted?: boolean })[] = [];
  let negated = false;
  for (const word of words) {
    const option = options.at(-1);
    const isText = option?.values.length === 0 && TAKES_TEXT.includes(option.name);
    if (option !== undefined && word[0] === '"') option.isQuoted = true;
    if (isText || (word !== "!" && word[0] !== "-")) option?.values.push(word.replace(/^"/, ""));
    else if (word !== "!") options.push({ name: word, negated, values: [] });
    negated = word === "!" && !isText;
  }
  return { type, name, options };
}
