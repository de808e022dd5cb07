// The flags that the registrations imply.
import type { CollectOptions } from "./collector.ts";
import type { Registration } from "./registration.ts";
import { ALL_COLLECTORS, type CollectorName } from "./registry.ts";

type ListFlagsOf<One> = One extends { readonly name: infer Name extends string; readonly lists?: infer Lists }
  ? `collector.${Name}.${keyof Lists & string}`
  : never;

type CollectorFlag = `collector.${CollectorName}` | ListFlagsOf<(typeof ALL_COLLECTORS)[number]>;

interface FlagRow {
  readonly kind: "switch" | "list";
  readonly summary: string;
  readonly fallback?: string;
}

export function listFlagOf(collector: string, list: string): string {
  return `collector.${collector}.${list}`;
}

function flagsOf({ name, subject, lists = {} }: Registration): [string, FlagRow][] {
  return [
    [`collector.${name}`, { kind: "switch", summary: `Read ${subject}`, fallback: "true" }],
    ...Object.entries(lists).map(([list, summary]): [string, FlagRow] => [
      listFlagOf(name, list),
      { kind: "list", summary },
    ]),
  ];
}

export const COLLECTOR_FLAG_TABLE = Object.fromEntries(ALL_COLLECTORS.flatMap(flagsOf)) as Record<
  CollectorFlag,
  FlagRow
>;

/** Takes the command line's readers of a switch and of a list. */
export function chooseCollectors(
  isOn: (flag: CollectorFlag) => boolean,
  list: (flag: CollectorFlag) => readonly string[] | undefined,
): Pick<CollectOptions, "disabled" | "lists"> {
  const flags = Object.keys(COLLECTOR_FLAG_TABLE) as CollectorFlag[];
  const listFlags = flags.filter((flag) => COLLECTOR_FLAG_TABLE[flag].kind === "list");
  return {
    disabled: ALL_COLLECTORS.map(({ name }) => name).filter((name) => !isOn(`collector.${name}`)),
    lists: Object.fromEntries(listFlags.map((flag) => [flag, list(flag)])),
  };
}
