import { entryOf } from "../../lib/memoize.ts";

/** Each flag's values, in order. */
export type Flags = ReadonlyMap<string, readonly string[]>;

/**
 * Long flags as Go's pflag reads them: `--name=value` or `--name value`. One with no value is `true`. Kubernetes also
 * takes underscores for dashes.
 */
export function parseFlags(args: readonly string[]): Flags {
  const flags = new Map<string, string[]>();
  for (const [index, arg] of args.entries()) {
    const [, written, attached] = /^--([\w-]+)(?:=(.*))?$/s.exec(arg) ?? [];
    if (written === undefined) continue;
    const next = args[index + 1];
    const name = written.replaceAll("_", "-");
    entryOf(flags, name, () => []).push(attached ?? (next === undefined || next.startsWith("-") ? "true" : next));
  }
  return flags;
}

export function lastValue(flags: Flags, name: string): string | undefined {
  return flags.get(name)?.at(-1);
}

/** Go's `strconv.ParseBool`. */
export function isTrue(text: string | undefined): boolean {
  return /^(1|t|T|true|TRUE|True)$/.test(text ?? "");
}

export function commaList(text: string): string[] {
  return text
    .split(",")
    .map((item) => item.trim())
    .filter(Boolean);
}

/** The words of a simple command line. Quotes group and are dropped; nothing is expanded. */
export function splitWords(line: string): string[] {
  const words = line.replaceAll("\\\n", " ").match(/(?:"[^"]*"|'[^']*'|[^\s"'])+/g) ?? [];
  return words.map((word) => word.replace(/"([^"]*)"|'([^']*)'/g, "$1$2"));
}
