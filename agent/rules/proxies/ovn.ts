// OVN-Kubernetes has no setting for where NodePorts answer, so their scope is a firewall rule.

import { uplinksOf } from "../../../collectors/openflow/listings.ts";
import { type AddressSet, toCidrs } from "../../../lib/ip/cidr.ts";
import type { Protocol } from "../../../lib/ip/protocol.ts";
import { type Ranges, rangesOf, span, subtract, union } from "../../../lib/ip/ranges.ts";
import type { PortRange } from "../../policy/policy.ts";
import { NODEPORT_RANGE } from "../../policy/profiles/profile.ts";
import { cautions } from "../fixes/cautions.ts";
import type { Drop } from "../fixes/drops.ts";
import { familiesOf, firewallStep } from "../fixes/firewall.ts";
import { byHand, cautioned, type Fix, setting } from "../fixes/steps.ts";
import { atUplinks } from "../fixes/trial.ts";
import type { JudgedPort, RuleInput } from "../rule.ts";
import { nodePortsOf } from "../support/nodeport-scope.ts";
import { kubeProxy } from "./kube-proxy/proxy.ts";
import type { ServiceProxy } from "./proxy.ts";

function numbersOf(ports: readonly JudgedPort[], protocol: Protocol): Ranges {
  const alike = ports.filter((port) => port.protocol === protocol);
  return rangesOf(alike.map(({ port, portEnd = port }) => [BigInt(port), BigInt(portEnd)]));
}

/** It takes the whole range, for NodePorts that come later, but leaves out `approved` and what is no NodePort. */
function dropOutside(networks: AddressSet, approved: readonly JudgedPort[], input: RuleInput): Fix {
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
const REVIVE = byHand(
  "ovnkube is not keeping this node's flows current, and they serve on without it. Read the log of this node's ovnkube-node pod, then restart it:",
  ["kubectl get pods --all-namespaces --output wide --selector app=ovnkube-node"],
  "There is nothing to undo.",
);

export const ovn: ServiceProxy = {
  name: "ovn",
  firewallCloses: "some",
  // It has none of its own. One that kube-proxy left behind still says what was meant.
  setting: kubeProxy.setting,
  skipsLoopback: true,
  ignoresSourceRanges: true,
  narrow: (scope, approved, input) =>
    input.proxy.isPlaneRead
      ? dropOutside(input.scopes.networks(scope), approved, input)
      : [cautioned(cautions([], approved), NO_SETTING)],
  revive: ({ kind }) => (kind === "nodeport" ? [REVIVE] : undefined),
  remedies: { service: "remove the externalIPs or the load balancers" },
};
