export const PAGE_WIDTH = 100;

// Controls, invisible formatting (bidi overrides among it), line separators, lone surrogates, and what XML forbids.
const UNPRINTABLE = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Cs}\ufffe\uffff]/gu;

/**
 * Text that others chose, made safe for one line of a terminal or a log: control characters and the like are escaped.
 */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, (character) => {
    const hex = (character.codePointAt(0) ?? 0).toString(16);
    return hex.length <= 2 ? `\\x${hex.padStart(2, "0")}` : `\\u{${hex}}`;
  });
}

/** Writes invisible characters as `\uXXXX`, which JSON and YAML read back. By default: controls, formats and odd spaces. */
export function escapeInvisible(text: string, invisible = /(?! )[\p{C}\p{Z}]/gu): string {
  const escaped = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return text.replace(invisible, (character) => character.split("").map(escaped).join(""));
}

/** The offset of the quote that closes the one at `open`, past any that are escaped, or else the end of the text. */
export function closingQuote(text: string, open: number): number {
  for (let end = text.indexOf('"', open + 1); end >= 0; end = text.indexOf('"', end + 1)) {
    let backslashes = 0;
    while (text[end - backslashes - 1] === "\\") backslashes++;
    if (backslashes % 2 === 0) return end;
  }
  return text.length;
}

/** Breaks prose into lines at spaces. A longer word, or `code in backticks`, stays whole so that it can be copied. */
export function wrap(text: string, width: number): string[] {
  const lines: string[] = [];
  let line = "";
  for (const word of text.match(/(?:`[^`]*`|[^ ])+/g) ?? []) {
    if (line !== "" && line.length + 1 + word.length > width) {
      lines.push(line);
      line = word;
    } else {
      line = line === "" ? word : `${line} ${word}`;
    }
  }
  return [...lines, line];
}

/** Wraps prose to the page after `lead`, and aligns the later lines with the first. */
export function paragraph(text: string, lead = ""): string[] {
  const indent = " ".repeat(lead.length);
  return wrap(printable(text), PAGE_WIDTH - lead.length).map((line, index) => (index === 0 ? lead : indent) + line);
}

/** A page of those blocks of lines that are not empty, with a blank line between them. */
export function sections(blocks: readonly (readonly string[])[]): string {
  return blocks
    .filter((lines) => lines.length > 0)
    .map((lines) => `${lines.join("\n")}\n`)
    .join("\n");
}

/** Cuts from the middle, since generated names differ at their ends. A path keeps its file's name if that fits. */
export function shorten(text: string, width: number): string {
  if (text.length <= width) return text;
  const name = /^\/.*(\/[^/]+)$/.exec(text)?.[1]?.length ?? 0;
  const tail = Math.max(Math.floor((width - 1) / 2), name < width ? name : 0);
  const cut = `${text.slice(0, width - 1 - tail)}…${text.slice(text.length - tail)}`;
  return cut.replace(/\p{Cs}/gu, "");
}

export function formatNumber(value: number): string {
  // toLocaleString would load ICU's data, which costs more than the rest of the table.
  return String(value).replace(/\B(?=(\d{3})+$)/g, ",");
}

/** As in "1 port" and "2,000 ports". */
export function counted(count: number, noun: string, plural = `${noun}s`): string {
  return `${formatNumber(count)} ${count === 1 ? noun : plural}`;
}

/** The first `limit` items, and how many are left. */
export function listed(items: readonly string[], limit: number): string {
  const shown = items.slice(0, limit).join(", ");
  return items.length > limit ? `${shown} and ${formatNumber(items.length - limit)} more` : shown;
}

const STYLE_CODES = { bold: "1", dim: "2", red: "1;31", green: "32", yellow: "33", cyan: "36" } as const;
export type Style = keyof typeof STYLE_CODES;
export type Paint = (style: Style | undefined, text: string) => string;

export function painter(colour: boolean): Paint {
  return (style, text) => (colour && style && text !== "" ? `\x1b[${STYLE_CODES[style]}m${text}\x1b[0m` : text);
}

export function wantsColour(stream: { readonly isTTY?: boolean }, env: NodeJS.ProcessEnv = process.env): boolean {
  return stream.isTTY === true && !env.NO_COLOR && env.TERM !== "dumb";
}
