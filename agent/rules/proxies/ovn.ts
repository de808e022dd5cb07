// OVN-Kubernetes has no setting for where NodePorts answer, so their scope is a firewall rule.

import { uplinksOf } from "../../../collectors/openflow/listings.ts";
import { toCidrs } from "../../../lib/ip/cidr.ts";
import type { Protocol } from "../../../lib/ip/protocol.ts";
import { type Ranges, rangesOf, span, subtract, union } from "../../../lib/ip/ranges.ts";
import type { PortRange } from "../../policy/policy.ts";
import { NODEPORT_RANGE } from "../../policy/profiles/profile.ts";
import type { Scope } from "../../policy/scope.ts";
import type { Drop } from "../fixes/drops.ts";
import { familiesOf, firewallStep } from "../fixes/firewall.ts";
import { type Fix, setting } from "../fixes/steps.ts";
import { atUplinks } from "../fixes/trial.ts";
import type { JudgedPort, RuleInput } from "../rule.ts";
import { nodePortsOf } from "../support/nodeport-scope.ts";
import { kubeProxy } from "./kube-proxy/proxy.ts";
import { reviveAgent, type ServiceProxy } from "./proxy.ts";

function numbersOf(ports: readonly JudgedPort[], protocol: Protocol): Ranges {
  const alike = ports.filter((port) => port.protocol === protocol);
  return rangesOf(alike.map(({ port, portEnd = port }) => [BigInt(port), BigInt(portEnd)]));
}

/** It takes the whole range, for NodePorts that come later, but leaves out `approved` and what is no NodePort. */
function narrowByRule(scope: Scope, approved: readonly JudgedPort[], input: RuleInput): Fix {
  const networks = input.scopes.networks(scope);
  const nodePorts = nodePortsOf(input);
  const others = input.ports.filter(({ kind, ephemeral }) => kind !== "nodeport" && !ephemeral);
  const range = span(BigInt(NODEPORT_RANGE[0]), BigInt(NODEPORT_RANGE[1]));
  const protocols = new Set<Protocol>(["tcp", "udp", ...nodePorts.map(({ protocol }) => protocol)]);
  const drops = [...protocols].flatMap((protocol) => {
    const taken = union(subtract(range, numbersOf(others, protocol)), numbersOf(nodePorts, protocol));
    const ports = subtract(taken, numbersOf(approved, protocol)).map(
      ([low, high]): PortRange => [Number(low), Number(high)],
    );
    return familiesOf(input).map(
      (family): Drop => ({
        point: "before_nat",
        family,
        sparedDestinations: toCidrs(family, networks[family]),
        to: { protocol, ports },
      }),
    );
  });
  const summary = "OVN-Kubernetes has no setting for NodePorts' addresses, so drop them on the others:";
  const narrowed = nodePorts.filter((port) => !approved.includes(port));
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
