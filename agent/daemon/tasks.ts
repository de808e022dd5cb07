import type { Facts } from "../../collectors/facts.ts";
import { audit } from "../audit.ts";
import type { Report } from "../model.ts";
import type { Policy } from "../policy/policy.ts";
import { orphanKeys } from "../rules/cluster/settle.ts";

export interface TaskResults {
  readonly audit: Report;
  readonly orphans: string[];
}
export type TaskName = keyof TaskResults;

/** The steps of a scan that walk packets, and so take longer the more ports a node has. */
export const TASKS: { readonly [Name in TaskName]: (facts: Facts, policy: Policy) => TaskResults[Name] } = {
  audit,
  orphans: orphanKeys,
};
