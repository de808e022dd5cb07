import { parseScopeTerm } from "../../policy/scope.ts";
import { approvedReach, cautions } from "../fixes/cautions.ts";
import { scopeNodePorts } from "../fixes/narrow.ts";
import { cautioned } from "../fixes/steps.ts";
import type { Rule } from "../rule.ts";
import { nodePortsOf } from "../support/nodeport-scope.ts";
import { answeringExternally } from "../support/reach.ts";

export const kubeProxyDrift: Rule = {
  name: "kube-proxy-drift",
  severity: "warning",
  summary: "The kernel's scope is not the one that kube-proxy's settings give.",
  check(input) {
    const drift = input.proxy.drift?.(input);
    if (drift === undefined) return [];
    const { message, addresses, wouldClose, restart } = drift;
    const concerns = nodePortsOf(input).filter((port) => answeringExternally(port).some(wouldClose));
    const approved = concerns.filter((port) => approvedReach(port, input).some(wouldClose));
    const meant = input.nodePorts.configured?.flatMap((term) => parseScopeTerm(term) ?? []) ?? [];
    const fix = restart ? [cautioned(cautions([], approved), restart)] : scopeNodePorts(meant, input);
    return [{ concerns, addresses, certain: input.facts.kubernetes?.staleSince === undefined, message, fix }];
  },
};
