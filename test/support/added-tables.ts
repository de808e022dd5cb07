import { tablesOf } from "../../agent/rules/fixes/drops.ts";
import { tableData } from "../../agent/what-if/nft.ts";
import { nodeFacts } from "./node-facts.ts";

/** The facts as they would be collected once these tables are loaded. */
export function withTables(facts, tables) {
  const added = tables.map((table) => ({ ...tableData(table), dialect: "nftables" }));
  return { ...facts, netfilter: { ...facts.netfilter, tables: [...facts.netfilter.tables, ...added] } };
}

export const withDrops = (facts, drops) => withTables(facts, tablesOf(drops));

/** The facts with legacy iptables rules beside their own, given as to `saveFile`. */
export function withLegacyRules(facts, legacy) {
  const { tables } = nodeFacts({ legacy }).netfilter;
  return { ...facts, netfilter: { ...facts.netfilter, tables: [...facts.netfilter.tables, ...tables] } };
}
