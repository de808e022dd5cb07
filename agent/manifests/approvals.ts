// What the policy says of a planned port, on the nodes that its pod may run on.

import type { Facts } from "../../collectors/facts.ts";
import { entryOf } from "../../lib/memoize.ts";
import { type Approvals, createApprover } from "../policy/approvals.ts";
import type { Policy } from "../policy/policy.ts";
import type { PodPlacement } from "./model.ts";
import type { PlannedPort } from "./ports.ts";
import type { TargetNode } from "./target.ts";

/** False only where the snapshot shows that the pod would not be put on its node. */
export function mayRunOn({ facts, isAssumed }: TargetNode, placement: PodPlacement | undefined): boolean {
  if (isAssumed || placement === undefined) return true;
  const labels = facts.kubernetes?.node?.labels;
  if ((placement.nodeName ?? facts.node.name) !== facts.node.name) return false;
  return labels === undefined || Object.entries(placement.labels).every(([key, value]) => labels[key] === value);
}

function onNode(facts: Facts, { nodeName, labels }: PodPlacement, knowsLabels: boolean): Facts {
  const node = knowsLabels ? { labels, internalAddresses: [], podCidrs: [] } : undefined;
  const name = nodeName ?? labels["kubernetes.io/hostname"] ?? "";
  return { ...facts, node: { ...facts.node, name }, kubernetes: { ...facts.kubernetes, node } };
}

export function createPlannedApprover(
  policy: Policy,
  facts: Facts,
  target: TargetNode,
): (port: PlannedPort) => Approvals {
  const approvers = new Map<string, ReturnType<typeof createApprover>>();
  const onTarget = createApprover(policy, facts);
  const namesNodes = [...policy.allow, ...policy.services].some(({ nodes }) => nodes !== undefined);

  function approvalsOn(port: PlannedPort, placement: PodPlacement, knowsLabels: boolean): Approvals {
    const key = JSON.stringify([placement, knowsLabels]);
    return entryOf(approvers, key, () => createApprover(policy, onNode(facts, placement, knowsLabels)))(port);
  }

  function approvalsOf(port: PlannedPort): Approvals {
    const { placement } = port.opening;
    const isOnTarget = facts.kubernetes?.node !== undefined && mayRunOn(target, placement);
    if (!namesNodes || placement === undefined || isOnTarget) return onTarget(port);
    // Every node that it may run on has its selector's labels. Which others they have is not known.
    const surely = approvalsOn(port, placement, true);
    if (surely.allowedBy.length > 0) return surely;
    return target.isAssumed || !mayRunOn(target, placement) ? approvalsOn(port, placement, false) : onTarget(port);
  }

  return (port) => {
    const approvals = approvalsOf(port);
    // Whether a load balancer's packets reach the nodes by its own address shows only once it has one.
    const isUnassigned = port.kind === "service" && port.opening.addresses === undefined;
    return isUnassigned ? { ...approvals, inDoubt: true } : approvals;
  };
}
