// What `plan` and the process in its namespace tell each other, as JSON.
import { createHash } from "node:crypto";
import type { NetworkFacts } from "../../../collectors/network/facts.ts";
import type { RuleCopy } from "../../../collectors/rulecopy/facts.ts";
import type { TableFacts } from "../../../lib/ruleset/facts.ts";
import type { IpSet } from "../../../lib/ruleset/model.ts";
import type { NftChain } from "../../../lib/ruleset/nft/schema.ts";

export type TableId = Pick<TableFacts, "dialect" | "family" | "name">;

export interface Outline extends TableId {
  readonly digest: string;
  readonly chains: readonly string[];
}

export interface RehearsalRequest {
  /** The network namespace that `plan` itself runs in. */
  readonly outside: string;
  /** A folder in which `1` leads to /proc/self. The collector reads the legacy rules of pid 1. */
  readonly procfs: string;
  readonly network: NetworkFacts;
  readonly copy: RuleCopy;
  /** Every table of the node's that has to be rebuilt. */
  readonly outlines: readonly Outline[];
  /** Each a command and its input, which loads a legacy table. */
  readonly legacy: readonly (readonly [string, string])[];
  /** The commands that make the change. */
  readonly commands: readonly (readonly string[])[];
  readonly namesHandles: boolean;
}

export type RehearsalReply =
  | { readonly unknown: string }
  | { readonly refusal: string; readonly isCertain: boolean; readonly flaws: readonly string[] }
  | {
      /** A table that stays as it is has only its key. */
      readonly tables: readonly (TableFacts | string)[];
      readonly ipsets: readonly IpSet[];
    };

export function keyOf({ dialect, family, name }: TableId): string {
  return `${dialect === "iptables-legacy" ? "legacy " : ""}table ${family} ${name}`;
}

/** Equal for two listings of equal rules. The kernel lists a set's elements in no fixed order. */
export function digestOf({ chains, sets, objects }: TableFacts): string {
  const sorted = (items: readonly unknown[]): string[] => items.map((item) => JSON.stringify(item)).sort();
  const ruleText = (rules: NftChain["rules"]): string => {
    const statements = rules.map(({ expr, comment }) => [expr, comment]);
    const text = JSON.stringify(statements);
    if (!text.includes('"set":[')) return text;
    return JSON.stringify(statements, (key, value) => (key === "set" && Array.isArray(value) ? sorted(value) : value));
  };
  const parts = [
    ...chains.map(
      ({ name, hook, prio, type, policy, dev, rules }) => `${[name, hook, prio, type, policy, dev]} ${ruleText(rules)}`,
    ),
    ...sets.map(({ name, size, stmt, elem }) => `${name} ${size} ${JSON.stringify(stmt)} ${sorted(elem)}`),
    ...objects.map(({ kind, name, body }) => `${kind} ${name} ${JSON.stringify(body)}`),
  ];
  return createHash("sha256").update(parts.sort().join("\n")).digest("hex");
}
