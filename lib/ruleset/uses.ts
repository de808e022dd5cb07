// What a chain's rules use outside the chain, told from their statements alone.
import { extensionIn } from "./iptables/extensions.ts";
import { asList, isObject, type Json } from "./nft/json.ts";
import type { NftChain } from "./nft/schema.ts";

export interface Uses {
  readonly ipsets: string[];
  /** Those that its rules change as packets pass. */
  readonly changedIpsets: string[];
  readonly changedSets: string[];
  /** A statement that could not be read may change any set. */
  hasUnread: boolean;
}

const IPSET_OPTION = /^--(match|add|del|map)-set$/;

function add(uses: Uses, statement: Json): void {
  if (!isObject(statement)) return;
  if (statement.unread !== undefined) uses.hasUnread = true;
  const { xt } = statement;
  if (isObject(xt) && (xt.name === "set" || xt.name === "SET")) {
    for (const { name, values } of extensionIn(statement)?.options ?? []) {
      if (IPSET_OPTION.test(name)) uses.ipsets.push(values[0] ?? "");
      if (name === "--add-set" || name === "--del-set") uses.changedIpsets.push(values[0] ?? "");
    }
  }
  const body = statement.set ?? statement.map ?? statement.jump ?? statement.goto;
  if (!isObject(body)) return;
  const set = body.set ?? body.map;
  if (typeof set === "string") uses.changedSets.push(set.slice(1));
  for (const rule of asList(body.rules)) if (isObject(rule)) for (const inner of asList(rule.expr)) add(uses, inner);
}

export function usesOf({ rules }: NftChain): Uses {
  const uses: Uses = { ipsets: [], changedIpsets: [], changedSets: [], hasUnread: false };
  for (const { expr } of rules) for (const statement of expr) add(uses, statement);
  return uses;
}
