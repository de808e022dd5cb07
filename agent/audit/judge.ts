import type { Facts } from "../../collectors/facts.ts";
import { VERSION } from "../../lib/version.ts";
import { exposeContainers } from "../exposure/containers/inventory.ts";
import { createReceiverFinder } from "../exposure/containers/receivers.ts";
import type { TransientPort } from "../exposure/transient.ts";
import type { ExposedNode } from "../exposure/types.ts";
import { type Approvals, createApprover } from "../policy/approvals.ts";
import type { Grant, Policy } from "../policy/policy.ts";
import { createScopeResolver, selinuxMode } from "../policy/resolve-scope.ts";
import { type Approval, type Port, REPORT_SCHEMA_VERSION, type Report } from "../report/model.ts";
import { applyRules } from "../rules/findings.ts";
import { createDropTrial } from "../rules/fixes/trial.ts";
import { RULES } from "../rules/index.ts";
import { withAdvice } from "../rules/proxies/index.ts";
import type { JudgedPort, RuleInput } from "../rules/rule.ts";
import { summariseNodePorts } from "../rules/support/nodeport-scope.ts";
import { indexPorts } from "../rules/support/port-index.ts";
import { isKnownUdpServer, withUdpRoles } from "../rules/support/udp-roles.ts";

/** Holds a node's exposed ports against a policy. */
export function judge(facts: Facts, node: ExposedNode, policy: Policy, transient?: readonly TransientPort[]): Report {
  const input = ruleInput(facts, node, policy, transient);
  const { findings, unexpected } = applyRules(RULES, input);
  return {
    schemaVersion: REPORT_SCHEMA_VERSION,
    collectedAt: facts.collectedAt,
    version: VERSION,
    node: { ...facts.node, selinux: selinuxMode(facts) },
    policy: { hash: policy.hash },
    complete: node.coverage.isComplete(node.ports),
    collectors: facts.collectors,
    ...(node.coverage.gaps.length > 0 && { gaps: node.coverage.gaps }),
    nodePorts: input.nodePorts,
    ports: input.ports.map((port) => reported(port, !unexpected.has(port), policy)),
    ...(input.containers && { containers: input.containers }),
    findings,
  };
}

export function ruleInput(
  facts: Facts,
  node: ExposedNode,
  policy: Policy,
  transient: readonly TransientPort[] = [],
): RuleInput {
  const containers = exposeContainers(facts, node, isKnownUdpServer);
  const withReceivers = createReceiverFinder(containers ?? []);
  const proxy = withAdvice(node.proxy);
  const approvalsOf = createApprover(policy, facts);
  const ports = withUdpRoles(node, { facts, policy, approvalsOf }).map((port) => ({
    approvals: approvalsOf(port),
    ...withReceivers(port),
  }));
  return {
    ...node,
    facts,
    policy,
    ports,
    portsSharing: indexPorts(ports),
    tryDrops: createDropTrial(facts, node.reachability),
    containers,
    transient: transient.map((port) => ({ ...port, approvals: approvalsOf(port) })),
    nodePorts: summariseNodePorts({ facts, policy, proxy }),
    proxy,
    scopes: createScopeResolver(facts),
  };
}

/** Field by field: a rest pattern is several times slower, and there may be 20,000 ports. */
function reported(judged: JudgedPort, expected: boolean, { scopeGrant }: Policy): Port {
  const { protocol, port, portEnd, kind, evidence, binds, wildcard, ephemeral, exposure, owner, reach, indirect } =
    judged;
  const approval = approvalOf(
    judged.approvals,
    kind === "nodeport" && expected && (scopeGrant?.reason ?? scopeGrant?.approver) ? scopeGrant : undefined,
  );
  const fields: Port = { protocol, port, kind, evidence, binds, wildcard, exposure, expected, owner, reach, indirect };
  if (portEnd === undefined && ephemeral === undefined && approval === undefined && !judged.receivers) return fields;
  return {
    ...fields,
    ...(portEnd !== undefined && { portEnd }),
    ...(ephemeral && { ephemeral }),
    ...(approval && { approval }),
    ...(judged.receivers && { receivers: judged.receivers }),
  };
}

function approvalOf({ allowedBy, exception }: Approvals, scopeGrant: Grant | undefined): Approval | undefined {
  const grant = allowedBy[0] ?? exception ?? scopeGrant;
  if (grant === undefined) return undefined;
  const { source, reason, approver, expires } = grant;
  return { source, ...(reason && { reason }), ...(approver && { approver }), ...(expires && { expires }) };
}
