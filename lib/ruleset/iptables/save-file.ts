import { InputError } from "../../errors.ts";
import { closingQuote } from "../../text.ts";

export interface SavedChain {
  /** Only a built-in chain has one. */
  readonly policy?: string | undefined;
  /** Whole lines, each starting with `-A`. */
  readonly lines: string[];
}

export interface SavedTable {
  readonly name: string;
  readonly chains: Map<string, SavedChain>;
}

/** A quoted comment may hold line breaks. A quote inside a word, as in an interface's name, opens nothing. */
function* logicalLines(text: string): Generator<string> {
  let quote = text.indexOf(' "');
  for (let start = 0; start < text.length; ) {
    let end = text.indexOf("\n", start);
    while (quote >= 0 && quote < end) {
      const close = closingQuote(text, quote + 1);
      if (close === text.length) throw new InputError("it ends inside a quoted comment");
      if (close > end) end = text.indexOf("\n", close);
      quote = text.indexOf(' "', close);
    }
    if (end < 0) end = text.length;
    yield text.slice(start, end);
    start = end + 1;
  }
}

const WORD = /("[^"\\]*(?:\\.[^"\\]*)*)"?|[^ ]+/gs;

/** A line's words. A quoted one keeps its opening quote, so that it is never taken for an option. */
export function wordsOf(line: string): string[] {
  return Array.from(line.matchAll(WORD), ([word, quoted]) => quoted?.replace(/\\(.)/gs, "$1") ?? word);
}

/** Splits the output of iptables-save into tables and chains. Output that was cut short is refused. */
export function parseSaveFile(text: string): SavedTable[] {
  const tables: SavedTable[] = [];
  let table: SavedTable | undefined;
  for (const line of logicalLines(text)) {
    if (line === "" || line[0] === "#") continue;
    if (table === undefined) {
      if (line[0] !== "*") throw new InputError(`a line stands outside any table: ${line.slice(0, 80)}`);
      table = { name: line.slice(1), chains: new Map() };
    } else if (line === "COMMIT") {
      tables.push(table);
      table = undefined;
    } else if (line[0] === ":") {
      const [name = "", policy] = line.slice(1).split(" ");
      table.chains.set(name, { policy: policy === "-" ? undefined : policy, lines: [] });
    } else {
      const nameEnd = line.indexOf(" ", 3);
      const chain = line.startsWith("-A ") && table.chains.get(line.slice(3, nameEnd < 0 ? undefined : nameEnd));
      if (!chain) throw new InputError(`table ${table.name} has a line that is no rule: ${line.slice(0, 80)}`);
      chain.lines.push(line);
    }
  }
  if (table !== undefined) throw new InputError(`it ends in the middle of table ${table.name}`);
  return tables;
}
