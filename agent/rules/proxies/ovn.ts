// OVN-Kubernetes has no setting for where NodePorts answer, so their scope is a firewall rule.

import { uplinksOf } from "../../../collectors/openflow/listings.ts";
import type { Scope } from "../../policy/scope.ts";
import { firewallStep } from "../fixes/firewall.ts";
import { type Fix, setting } from "../fixes/steps.ts";
import { atUplinks } from "../fixes/trial.ts";
import type { JudgedPort, RuleInput } from "../rule.ts";
import { kubeProxy } from "./kube-proxy/proxy.ts";
import { dropsBeyondScope } from "./nodeport-drops.ts";
import { reviveAgent, type ServiceProxy } from "./proxy.ts";

function narrowByRule(scope: Scope, approved: readonly JudgedPort[], input: RuleInput): Fix {
  const { drops, narrowed } = dropsBeyondScope(scope, approved, input);
  const summary = "OVN-Kubernetes has no setting for NodePorts' addresses, so drop them on the others:";
  // A later Service may go past netfilter in a protocol or family in which none does today.
  const uplinks = input.facts.openflow?.bridges.flatMap(uplinksOf).map(({ name }) => name) ?? [];
  return [firewallStep(summary, [...drops, ...drops.flatMap((drop) => atUplinks(drop, uplinks))], narrowed, input)];
}

const NO_SETTING = setting(
  "OVN serves NodePorts here, and has no setting for their addresses. Limit them at the network's own firewall, or give the Service the type ClusterIP.",
);
const REVIVE = reviveAgent("ovnkube", "flows", "ovnkube-node", "app=ovnkube-node");

export const ovn: ServiceProxy = {
  name: "ovn",
  firewallCloses: "some",
  setting: kubeProxy.setting,
  skipsLoopback: true,
  ignoresSourceRanges: true,
  narrow: () => [NO_SETTING],
  narrowByRule,
  revive: ({ kind }) => (kind === "nodeport" ? REVIVE : undefined),
  remedies: { service: "remove the externalIPs or the load balancers" },
};
