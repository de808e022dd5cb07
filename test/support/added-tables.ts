import { tablesOf } from "../../agent/rules/fixes/drops.ts";
import { tableData } from "../../agent/what-if/nft.ts";

/** The facts as they would be collected once these tables are loaded. */
export function withTables(facts, tables) {
  const nftables = tables
    .map(tableData)
    .flatMap(({ family, name: table, sets, chains }) => [
      { table: { family, name: table } },
      ...sets.map((set) => ({ set: { family, table, ...set } })),
      ...chains.map(({ rules: _, ...chain }) => ({ chain: { family, table, ...chain } })),
      ...chains.flatMap(({ name, rules }) => rules.map((rule) => ({ rule: { family, table, chain: name, ...rule } }))),
    ]);
  const listing = JSON.stringify({ nftables });
  return { ...facts, netfilter: { ...facts.netfilter, nftables: [...facts.netfilter.nftables, listing] } };
}

export const withDrops = (facts, drops) => withTables(facts, tablesOf(drops));
