import { approvalExpired } from "./approval-expired.ts";
import { approvalExpiring } from "./approval-expiring.ts";
import { approvalPending } from "./approval-pending.ts";
import { forwardMissing } from "./cluster/forward-missing.ts";
import { ingressBypassed } from "./cluster/ingress-bypassed.ts";
import { kubeProxyDrift } from "./cluster/kube-proxy-drift.ts";
import { passthroughInactive } from "./cluster/passthrough-inactive.ts";
import { staleForward } from "./cluster/stale-forward.ts";
import { containerPortUndeclared } from "./container-port-undeclared.ts";
import { firewallBypass } from "./firewall-bypass.ts";
import { firewallHole } from "./firewall-hole.ts";
import { forwardConflict } from "./forward-conflict.ts";
import { forwardTargetSilent } from "./forward-target-silent.ts";
import { firewallStale, firewallWouldDrop } from "./generated-firewall.ts";
import { hostPolicyBypass } from "./host-policy-bypass.ts";
import { loopbackReachable } from "./loopback-reachable.ts";
import { nodePortConflict } from "./nodeport-conflict.ts";
import { nodePortFamilyUnscoped } from "./nodeport-family-unscoped.ts";
import { nodePortOutOfScope } from "./nodeport-out-of-scope.ts";
import { nodePortUnscoped } from "./nodeport-unscoped.ts";
import { requiredPortMissing } from "./required-port-missing.ts";
import { requiredPortUnreachable } from "./required-port-unreachable.ts";
import { routedPort } from "./routed-port.ts";
import type { Rule } from "./rule.ts";
import { scopeExceeded } from "./scope-exceeded.ts";
import { selinuxMismatch } from "./selinux-mismatch.ts";
import { selinuxNotEnforcing } from "./selinux-not-enforcing.ts";
import { selinuxUnconfined } from "./selinux-unconfined.ts";
import { sourcePortBypass } from "./source-port-bypass.ts";
import { transientPort } from "./transient-port.ts";
import { unexpectedPort } from "./unexpected-port.ts";
import { wildcardBind } from "./wildcard-bind.ts";

/** Findings of one severity are listed in this order. */
export const RULES: readonly Rule[] = [
  wildcardBind,
  unexpectedPort,
  scopeExceeded,
  nodePortOutOfScope,
  nodePortUnscoped,
  nodePortFamilyUnscoped,
  nodePortConflict,
  forwardConflict,
  staleForward,
  forwardMissing,
  kubeProxyDrift,
  firewallBypass,
  hostPolicyBypass,
  loopbackReachable,
  routedPort,
  sourcePortBypass,
  selinuxNotEnforcing,
  selinuxUnconfined,
  selinuxMismatch,
  passthroughInactive,
  ingressBypassed,
  transientPort,
  forwardTargetSilent,
  containerPortUndeclared,
  firewallHole,
  firewallStale,
  firewallWouldDrop,
  requiredPortMissing,
  requiredPortUnreachable,
  approvalExpired,
  approvalExpiring,
  approvalPending,
];

export const RULE_NAMES: readonly string[] = RULES.map(({ name }) => name);
