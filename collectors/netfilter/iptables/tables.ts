import { clause, unknownCondition } from "../build.ts";
import type { IptablesDump } from "../facts.ts";
import type { Action, Chain, Condition, Hook, HookName, IpSet, Rule, Table } from "../model.ts";
import { Unsupported } from "../values.ts";
import { basicMatch, extensionMatch } from "./matches.ts";
import { findArgument, type Option, type ParseContext } from "./options.ts";
import { parseSaveFile, wordsOf } from "./save-file.ts";
import { extensionTarget, unknownTarget } from "./targets.ts";

const PRIORITIES: ReadonlyMap<string, number> = new Map([
  ["raw", -300],
  ["mangle", -150],
  ["nat", -100],
  ["filter", 0],
  ["security", 50],
]);
const HOOKS: readonly HookName[] = ["prerouting", "input", "forward", "output", "postrouting"];

export function isIptablesTable(family: string, name: string): boolean {
  return (family === "ip" || family === "ip6") && PRIORITIES.has(name);
}

function hookOf(table: string, chain: string, policy: string | undefined): Hook | undefined {
  const name = HOOKS.find((hook) => hook === chain.toLowerCase());
  if (policy === undefined || name === undefined) return undefined;
  const translatesSource = table === "nat" && (name === "input" || name === "postrouting");
  const priority = translatesSource ? 100 : (PRIORITIES.get(table) ?? 0);
  return { name, priority, translates: table === "nat", policy: policy === "DROP" ? "drop" : "accept" };
}

/** A basic option, or `-m`, `-j` or `-g` with the options that follow it. */
interface Section {
  readonly flag: string;
  readonly name: string;
  readonly options: Option[];
  /** Its words, by which a section that recurs is parsed once. */
  text: string;
}

/** Options whose value is free text, which iptables-save leaves unquoted when it has no special character. */
const TAKES_TEXT = new Set([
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
]);

function sectionsOf(words: readonly string[]): Section[] {
  const sections: Section[] = [];
  let section: Section | undefined;
  let option: Option | undefined;
  let negated = false;
  for (let index = 2; index < words.length; index++) {
    const word = words[index] as string;
    const isValue = option !== undefined && option.values.length === 0 && TAKES_TEXT.has(option.name);
    if (isValue || (word !== "!" && word[0] !== "-")) {
      option?.values.push(word);
    } else if (word === "!") {
      negated = true;
      continue;
    } else if (word === "-m" || word === "-j" || word === "-g") {
      section = { flag: word, name: words[++index] ?? "", options: [], text: "" };
      section.text = `${word} ${section.name}`;
      sections.push(section);
      option = undefined;
      continue;
    } else {
      if (word[1] !== "-" || section === undefined) {
        section = { flag: "", name: "", options: [], text: "" };
        sections.push(section);
      }
      option = { name: word, negated, values: [] };
      section.options.push(option);
    }
    if (section !== undefined) section.text += `${section.text === "" ? "" : " "}${negated ? "! " : ""}${word}`;
    negated = false;
  }
  return sections;
}

function ruleParser(context: ParseContext, chains: ReadonlyMap<string, unknown>): (line: string) => Rule {
  const knownConditions = new Map<string, readonly Condition[]>();

  function conditionsOf({ flag, name, options, text }: Section): readonly Condition[] {
    let conditions = knownConditions.get(text);
    if (conditions === undefined) {
      try {
        conditions = flag === "-m" ? extensionMatch(name, options, context) : basicMatch(options, context);
      } catch (error) {
        if (!(error instanceof Unsupported)) throw error;
        conditions = [unknownCondition(`the match ${text}`)];
      }
      knownConditions.set(text, conditions);
    }
    return conditions;
  }

  function actionOf({ flag, name, options }: Section): Action | undefined {
    if (flag === "-g" || chains.has(name)) return { kind: flag === "-g" ? "goto" : "jump", chain: name };
    try {
      return extensionTarget(name, options);
    } catch (error) {
      if (!(error instanceof Unsupported)) throw error;
      return unknownTarget(name);
    }
  }

  return (line) => {
    const conditions: Condition[] = [];
    let action: Action | undefined;
    let comment: string | undefined;
    for (const section of sectionsOf(wordsOf(line))) {
      if (section.flag === "-j" || section.flag === "-g") action = actionOf(section);
      else if (section.name !== "comment") conditions.push(...conditionsOf(section));
      else if (section.options[0]?.values.length) comment ??= findArgument(section.options.slice(0, 1), "--comment");
    }
    return { clauses: action === undefined ? [] : [clause(conditions, action)], comment, text: line };
  };
}

export function parseIptables({ backend, family, text }: IptablesDump, ipsets: ReadonlyMap<string, IpSet>): Table[] {
  return parseSaveFile(text).map((saved) => {
    const table: Table = {
      dialect: `iptables-${backend}`,
      family: family === 4 ? "ip" : "ip6",
      name: saved.name,
      chains: new Map(),
    };
    const parseRule = ruleParser({ family, ipsets }, saved.chains);
    for (const [name, { policy, lines }] of saved.chains) {
      const chain: Chain = { table, name, hook: hookOf(saved.name, name, policy), rules: lines.map(parseRule) };
      table.chains.set(name, chain);
    }
    return table;
  });
}
