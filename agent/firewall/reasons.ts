// Why a port closes, and why one cannot be closed.

import { isGeneratedTable } from "../../collectors/netfilter/generated-table.ts";
import { includesAddress } from "../../lib/ip/cidr.ts";
import { overlaps, type Ranges } from "../../lib/ip/ranges.ts";
import { LOOPBACK } from "../../lib/ip/well-known.ts";
import type { JudgedPort, RuleInput } from "../rules/rule.ts";
import type { Permit } from "../rules/support/permits.ts";
import type { Flow, RulePath } from "../walk/flow.ts";
import type { Outcome } from "../walk/journey.ts";
import { addressesOfSenders } from "../walk/source-classes.ts";
import { HANDED_BACK } from "./backends.ts";

/** The comments of the rules that let in more than the policy allows. The proof tells them apart by these. */
export const COMMENTS = { untracked: "may be a reply: it is not tracked" } as const;

export const REASONS = {
  fromInside: "The node itself and its containers must reach all that they did.",
  loopback:
    "Its scope leaves out loopback, and the table never filters the node's own connections. Add loopback to the scope, or stop it answering there.",
  routed: "A neighbour that routes to the container's own address reaches it, and no entry allows that.",
  routedRemains:
    "A neighbour reaches the container's own address by a way that the table leaves alone. Follow the fix of its routed-port finding.",
  dhcp: "It is a DHCP server, and the table leaves DHCP alone. Allow it in the policy, or stop it.",
} as const;

function sourcesOf(permits: readonly Permit[]): string[] {
  return [...new Set(permits.map(({ source }) => source))];
}

export function whyKept(permits: readonly Permit[]): string {
  return `Allowed by ${sourcesOf(permits).join(" and ")}.`;
}

export function whyClosed(
  { kind, approvals }: JudgedPort,
  permits: readonly Permit[],
  paths: readonly { readonly address: string }[],
  { nodePorts }: RuleInput,
): string {
  if (paths.every(({ address }) => includesAddress(LOOPBACK, address))) return "Loopback is for the node itself.";
  if (permits.length > 0) return `Beyond what ${sourcesOf(permits).join(" or ")} allows.`;
  if (approvals.lapsed !== undefined) return `Its entry at ${approvals.lapsed.source} has expired.`;
  if (approvals.misbound !== undefined) return `${approvals.misbound.source} does not allow it on a wildcard.`;
  if (approvals.withheld?.from?.shortfall === "draft")
    return `It must never face a network, and its entry at ${approvals.withheld.from.source} is a draft.`;
  if (approvals.nearMiss !== undefined)
    return `The entry at ${approvals.nearMiss.source} covers it, but its ${approvals.nearMiss.key} differs.`;
  if (approvals.withheld !== undefined && !approvals.inDoubt)
    return "It must never face a network, and no reviewed entry or exception names it.";
  if (kind === "nodeport" && nodePorts.expected === undefined) return "The policy gives NodePorts no scope.";
  if (approvals.inDoubt) return "Nothing allows it, though a profile might if its owner could be read.";
  return "Nothing allows it.";
}

/** The rule of the table that let these packets in. */
function admittingRule({ state }: Flow): RulePath["rule"] {
  for (let trace = state.trace; trace !== undefined; trace = trace.earlier)
    if (typeof trace.cause !== "string" && isGeneratedTable(trace.cause.chain.table)) return trace.cause.rule;
  return undefined;
}

/** From the traces of an ordinary client's packets, which show whether they met the table at all. */
export function whyItRemains(outcomes: readonly Outcome[], sources: Ranges): string {
  const flow = outcomes.find(
    ({ fate, flow }) => fate !== "refused" && overlaps(addressesOfSenders(flow), sources),
  )?.flow;
  if (flow === undefined) return "A client that picks its source port gets past the table.";
  const comment = admittingRule(flow)?.comment;
  const { translatedBy, tracking, trackedAs } = flow.state;
  const isRewrittenFirst = trackedAs !== undefined || comment === undefined;
  if (isRewrittenFirst && translatedBy !== undefined && "plane" in translatedBy)
    return `${translatedBy.plane} forwards it before netfilter sees it. \`portscope explain PORT\` gives the steps that close it.`;
  if (comment === undefined) return "Its packets are taken or rewritten before they meet the table.";
  if (comment === HANDED_BACK)
    return "It is a Service's backend, and the data plane's address that it must accept can be forged.";
  if (comment === COMMENTS.untracked && tracking === "untracked")
    return "A rule keeps conntrack from its packets, so they cannot be told from replies.";
  return `Its packets look the same as those of a port that ${comment} allows.`;
}
