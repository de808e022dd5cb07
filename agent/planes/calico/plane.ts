// Calico's eBPF data plane, which serves Services and enforces policy in programs that run before netfilter.
import type { CalicoFacts, CalicoFrontEnd } from "../../../collectors/bpf/calico/facts.ts";
import { tiersOf } from "../../../collectors/bpf/calico/tiers.ts";
import type { Facts } from "../../../collectors/facts.ts";
import type { Range } from "../../../lib/ip/ranges.ts";
import { listed } from "../../../lib/text.ts";
import type { Gap } from "../../report/model.ts";
import type { PlaneStage } from "../../walk/plane-stages.ts";
import type { Claim, Plane } from "../plane.ts";
import { EXTERNAL_ADDRESS, NODE_PORT } from "./services.ts";
import { stagesOf } from "./stages.ts";

const NO_OWNER: Claim["owner"] = Object.freeze({});
const CLAIMS = new Map<unknown, Claim>([
  [NODE_PORT, { kind: "nodeport", owner: NO_OWNER }],
  [EXTERNAL_ADDRESS, { kind: "service", owner: NO_OWNER }],
]);

/** The API is asked only where the maps cannot tell a ClusterIP, since each change in it then costs a walk. */
function withoutClusterIps({ frontEnds }: CalicoFacts, facts: Facts): { frontEnds: CalicoFrontEnd[]; gaps: Gap[] } {
  const unsorted = frontEnds.filter(({ type }) => type === "unsorted");
  if (unsorted.length === 0) return { frontEnds, gaps: [] };
  const sorted = frontEnds.filter(({ type }) => type !== "unsorted");
  const services = facts.kubernetes?.services;
  if (services === undefined) {
    const addresses = listed([...new Set(unsorted.flatMap((one) => one.addresses))], 3);
    const reason = `Calico serves ${addresses}, and only the API tells which are ClusterIPs and which are external. Give --kubeconfig, or run as a pod.`;
    return { frontEnds: sorted, gaps: [{ source: "calico", hides: "ports", reason }] };
  }
  const clusterIps = new Set(services.flatMap(({ clusterAddresses }) => clusterAddresses));
  const external = unsorted.map((one) => ({
    ...one,
    addresses: one.addresses.filter((address) => !clusterIps.has(address)),
  }));
  return { frontEnds: [...sorted, ...external], gaps: [] };
}

function udpRulePortsOf({ devices }: CalicoFacts): Range[] {
  return tiersOf(devices)
    .flatMap(({ rules }) => rules)
    .filter(({ matches }) =>
      matches.some((match) => match.kind === "protocol" && match.name === "udp" && !match.negated),
    )
    .flatMap(({ matches }) =>
      matches.flatMap((match) => (match.kind === "ports" && match.side !== "source" ? match.ports : [])),
    )
    .map(([low, high]) => [BigInt(low), BigInt(high)]);
}

/** Whatever comes in where its program runs may be dropped or sent elsewhere. */
function unreadPlane({ devices }: CalicoFacts, map: string): Plane {
  const stage: PlaneStage = (flow, _place, exits) => [
    exits.undecided(flow, `Calico's map ${map}, whose layout is not known`),
  ];
  return { stages: { ingress: (name) => (devices.some((one) => one.name === name) ? stage : undefined), size: 0 } };
}

export function calicoPlane(facts: Facts): Plane | undefined {
  const calico = facts.bpf?.calico;
  if (calico === undefined || calico.devices.length === 0) return undefined;
  if (calico.unrecognised !== undefined) return unreadPlane(calico, calico.unrecognised);
  const { frontEnds, gaps } = withoutClusterIps(calico, facts);
  const nodePorts = frontEnds.filter(({ type, excluded }) => type === "NodePort" && !excluded);
  const taken = new Set(nodePorts.flatMap(({ addresses }) => addresses));
  const isAnyExcluded = (family: number): boolean =>
    frontEnds.some(
      (one) => one.type === "NodePort" && one.family === family && one.addresses.some((address) => !taken.has(address)),
    );
  return {
    serves: "calico",
    stages: stagesOf(calico, frontEnds),
    nodePorts: nodePorts.map(({ family, protocol, port }) => ({ family, protocol, port, owner: NO_OWNER })),
    udpRulePorts: udpRulePortsOf(calico),
    gaps,
    claimForward: (forward) => CLAIMS.get(forward),
    // Felix takes every global address of the node, but for those that are excluded from NAT.
    scope: (family, own) =>
      calico.devices.some((device) => device.family === family)
        ? { isWildcard: !isAnyExcluded(family), addresses: own.filter(({ address }) => taken.has(address)) }
        : undefined,
  };
}
