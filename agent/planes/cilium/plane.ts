// Cilium, which serves Services and guards the host in BPF programs that run before netfilter.
import type { CiliumFacts, FrontEnd } from "../../../collectors/bpf/cilium/facts.ts";
import type { Facts } from "../../../collectors/facts.ts";
import type { NetworkFacts } from "../../../collectors/network/facts.ts";
import { groupBy } from "../../../lib/group.ts";
import { type Family, familyOf } from "../../../lib/ip/address.ts";
import { addressSet } from "../../../lib/ip/cidr.ts";
import { PROTOCOL_NUMBERS, PROTOCOLS } from "../../../lib/ip/protocol.ts";
import { type Range, rangesOf, span } from "../../../lib/ip/ranges.ts";
import type { PlaneStage, PlaneStages } from "../../walk/plane-stages.ts";
import type { Claim, DeclaredNodePort, NodePortScope, OwnAddress, Plane } from "../plane.ts";
import { hostFirewallStage } from "./host-firewall.ts";
import { FORWARDS, HOST_DEVICE, neighbourStage, nodeStage, podStage } from "./load-balancer.ts";

const NO_OWNER: Claim["owner"] = Object.freeze({});
const CLAIMS = new Map<unknown, Claim>([
  [FORWARDS.NodePort, { kind: "nodeport", owner: NO_OWNER }],
  [FORWARDS.hostPort, { kind: "hostport", owner: NO_OWNER }],
  [FORWARDS.LoadBalancer, { kind: "service", owner: NO_OWNER }],
  [FORWARDS.externalIP, { kind: "service", owner: NO_OWNER }],
  [FORWARDS["local redirect"], { kind: "forward", owner: NO_OWNER }],
]);

function stagesOf(cilium: CiliumFacts, network: NetworkFacts | undefined): PlaneStages {
  const { devices, socketLb, hostFirewall, frontEnds } = cilium;
  const balance = neighbourStage(cilium);
  const guard = hostFirewall && hostFirewallStage(hostFirewall);
  const inPodNetwork = network?.interfaces.find(({ name }) => name === HOST_DEVICE)?.addresses ?? [];

  function ingress(name: string): PlaneStage | undefined {
    if (name === HOST_DEVICE && socketLb === "node and pods")
      return podStage(cilium, addressSet(inPodNetwork.map(({ address }) => address)));
    const families = devices.find((device) => device.name === name)?.families;
    if (families === undefined) return undefined;
    return (flow, place, exits) => {
      const flows = families.includes(place.family) ? balance(flow, place, exits) : [flow];
      return guard === undefined ? flows : flows.flatMap((part) => guard(part, place, exits));
    };
  }

  return {
    ingress,
    connect: socketLb === "off" ? undefined : nodeStage(cilium),
    size: frontEnds.reduce((sum, { backends }) => sum + 1 + backends.length, hostFirewall?.rules.length ?? 0),
  };
}

function declaredIn(nodePorts: readonly FrontEnd[], sctp: boolean): DeclaredNodePort[] {
  const everyProtocol = PROTOCOLS.filter((protocol) => sctp || protocol !== "sctp");
  return nodePorts.flatMap(({ family, protocol, port }) =>
    (protocol === undefined ? everyProtocol : [protocol]).map((one) => ({
      family,
      protocol: one,
      port,
      owner: NO_OWNER,
    })),
  );
}

/** Cilium never takes every address. Left to itself it picks one on each interface, and that counts as no scope. */
function scopeOf(
  cilium: CiliumFacts,
  nodePorts: readonly FrontEnd[],
  network: NetworkFacts | undefined,
  family: Family,
  own: readonly OwnAddress[],
): NodePortScope | undefined {
  if (!cilium.devices.some(({ families }) => families.includes(family))) return undefined;
  const taken = new Set(nodePorts.filter((one) => one.family === family).flatMap(({ addresses }) => addresses));
  const candidates = (network?.interfaces ?? [])
    .filter(({ zone, up, kind }) => zone === "external" && up && kind !== "dummy")
    .map(({ addresses }) => addresses.map(({ address }) => address).filter((address) => familyOf(address) === family))
    .filter((addresses) => addresses.some((address) => !address.startsWith("fe80:")));
  return {
    isWildcard: candidates.length > 0 && candidates.every((addresses) => addresses.some((one) => taken.has(one))),
    addresses: own.filter(({ address, zone }) => taken.has(address) || (zone === "loopback" && taken.size > 0)),
  };
}

/** The map holds a range as many aligned pieces, which are joined again. */
function udpRulePortsOf({ hostFirewall }: CiliumFacts): Range[] {
  const rules = (hostFirewall?.rules ?? []).filter(({ protocolNumber }) => protocolNumber === PROTOCOL_NUMBERS.udp);
  return [...groupBy(rules, ({ identity, deny }) => `${identity} ${deny}`).values()].flatMap((alike) =>
    rangesOf(alike.flatMap(({ ports: [low, high] }) => span(BigInt(low), BigInt(high)))),
  );
}

/** Whatever comes in where its program runs may be dropped or sent elsewhere. */
function unreadPlane({ devices }: CiliumFacts, map: string): Plane {
  const stage: PlaneStage = (flow, _place, exits) => [
    exits.undecided(flow, `Cilium's map ${map}, whose layout is not known`),
  ];
  return { stages: { ingress: (name) => (devices.some((one) => one.name === name) ? stage : undefined), size: 0 } };
}

export function ciliumPlane(facts: Facts): Plane | undefined {
  const cilium = facts.bpf?.cilium;
  if (cilium === undefined) return undefined;
  if (cilium.unrecognised !== undefined) return unreadPlane(cilium, cilium.unrecognised);
  const isProxy = cilium.devices.some(({ families }) => families.length > 0);
  if (!isProxy && cilium.hostFirewall === undefined) return undefined;
  const { network } = facts;
  const nodePorts = cilium.frontEnds.filter(({ type }) => type === "NodePort");
  return {
    ...(isProxy && { serves: "cilium" }),
    stages: stagesOf(cilium, network),
    nodePorts: declaredIn(nodePorts, cilium.sctp),
    udpRulePorts: udpRulePortsOf(cilium),
    claimForward: (forward) => CLAIMS.get(forward),
    scope: (family, own) => scopeOf(cilium, nodePorts, network, family, own),
  };
}
