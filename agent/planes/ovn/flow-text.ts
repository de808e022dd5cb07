// Splits the text of an OpenFlow entry into its parts. To keep it apart from the walk's flows, it is called an entry.

export interface FlowEntry {
  readonly table: number;
  readonly priority: number;
  /** Each field with its value. A protocol's name has the empty value. */
  readonly matches: ReadonlyMap<string, string>;
  readonly actions: readonly string[];
  readonly text: string;
}

const DEFAULT_PRIORITY = 32768;
/** These say nothing of which packets match. */
const NOT_MATCHES = ["table", "table_id", "priority", "cookie", "idle_timeout", "hard_timeout", "importance"];

/** Splits at the commas that are outside all parentheses. */
export function topLevel(text: string): string[] {
  const parts = [""];
  let depth = 0;
  for (const character of text) {
    depth += Number(character === "(") - Number(character === ")");
    if (character === "," && depth === 0) parts.push("");
    else parts[parts.length - 1] += character;
  }
  return parts.filter(Boolean);
}

export function parseEntry(line: string): FlowEntry {
  const [, head = line, actions = "unreadable"] = /^(.*?)\bactions=(.*)$/.exec(line) ?? [];
  const matches = new Map(
    (head.match(/[^\s,]+/g) ?? []).map((word) => {
      const [name = "", value = ""] = word.split("=");
      return [name, value];
    }),
  );
  const table = Number(matches.get("table_id") ?? matches.get("table") ?? 0);
  const priority = Number(matches.get("priority") ?? DEFAULT_PRIORITY);
  for (const name of NOT_MATCHES) matches.delete(name);
  const fields = [...matches].map(([name, value]) => (value === "" ? name : `${name}=${value}`));
  const text = `table=${table}, ${[`priority=${priority}`, ...fields].join()} actions=${actions}`;
  return { table, priority, matches, actions: topLevel(actions.trim()), text };
}
