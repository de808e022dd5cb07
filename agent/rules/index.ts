import { approvalExpired } from "./approval-expired.ts";
import { CLUSTER_RULES } from "./cluster/index.ts";
import { firewallBypass } from "./firewall-bypass.ts";
import { loopbackReachable } from "./loopback-reachable.ts";
import { nodePortConflict } from "./nodeport-conflict.ts";
import { nodePortFamilyUnscoped } from "./nodeport-family-unscoped.ts";
import { nodePortOutOfScope } from "./nodeport-out-of-scope.ts";
import { nodePortUnscoped } from "./nodeport-unscoped.ts";
import { requiredPortMissing } from "./required-port-missing.ts";
import type { Rule } from "./rule.ts";
import { scopeExceeded } from "./scope-exceeded.ts";
import { selinuxMismatch } from "./selinux-mismatch.ts";
import { selinuxNotEnforcing } from "./selinux-not-enforcing.ts";
import { selinuxUnconfined } from "./selinux-unconfined.ts";
import { unexpectedPort } from "./unexpected-port.ts";
import { wildcardBind } from "./wildcard-bind.ts";

export const RULES: readonly Rule[] = [
  wildcardBind,
  unexpectedPort,
  scopeExceeded,
  nodePortOutOfScope,
  nodePortUnscoped,
  nodePortFamilyUnscoped,
  nodePortConflict,
  firewallBypass,
  loopbackReachable,
  selinuxNotEnforcing,
  selinuxUnconfined,
  selinuxMismatch,
  requiredPortMissing,
  approvalExpired,
  ...CLUSTER_RULES,
];
