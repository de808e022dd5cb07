import type { Chain, Table } from "./model.ts";

/** The chain that a jump in `from` leads to. */
export type ChainFinder = (from: Chain, name: string) => Chain | undefined;

export function chainFinder(tables: readonly Table[]): ChainFinder {
  const byTable = new Map(tables.map(({ chains }) => [chains.values().next().value?.table, chains]));
  return (from, name) => byTable.get(from.table)?.get(name);
}
