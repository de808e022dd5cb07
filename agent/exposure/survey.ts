// Follows every packet that the topology suggests. It does not depend on which sockets are open, so it is kept while they change.
import type { Facts } from "../../collectors/facts.ts";
import { type AddressSet, addressSet } from "../../collectors/ip/cidr.ts";
import { PROTOCOL_NUMBERS, PROTOCOLS, type Protocol } from "../../collectors/ip/protocol.ts";
import { only, overlaps, type Ranges, rangesOf, union } from "../../collectors/ip/ranges.ts";
import { isWildcard } from "../../collectors/ip/well-known.ts";
import type { IpvsFacts } from "../../collectors/ipvs/facts.ts";
import type { NetfilterFacts } from "../../collectors/netfilter/facts.ts";
import type { Ruleset } from "../../collectors/netfilter/model.ts";
import { rulesetOf } from "../../collectors/netfilter/ruleset.ts";
import type { NetworkFacts } from "../../collectors/network/facts.ts";
import { assumedNetwork } from "./assumed-network.ts";
import { createAttributor } from "./attribute/attribute.ts";
import type { Claim } from "./attribute/claim.ts";
import { firewallOf } from "./attribute/firewall.ts";
import {
  clusterAddressesIn,
  type DeclaredNodePort,
  declaredNodePorts,
  isKubeProxyChain,
  podNetworksIn,
} from "./attribute/kube-proxy.ts";
import { observeProxy } from "./attribute/proxy-scope.ts";
import type { Firewall, ObservedProxy } from "./exposed.ts";
import { rememberingLast } from "./memoize.ts";
import { type Arrival, STAND_IN, type Topology, topologyOf } from "./topology.ts";
import { ALL_PORTS, CLIENT_PORTS, type Flow, UNTOUCHED } from "./walk/flow.ts";
import type { Fate } from "./walk/hook.ts";
import { type Departure, type Outcome, travel } from "./walk/journey.ts";
import { type Kernel, kernelOf, TooIntricate } from "./walk/kernel.ts";

/** An outcome, less what only the walk needed. */
export interface Ending
  extends Pick<Flow, "port" | "source" | "destination">,
    Pick<Flow["state"], "toAddress" | "toPort" | "doubt"> {
  readonly passing: Passing;
  readonly fate: Fate;
  /** Its destinations are not the node's addresses. */
  readonly isForeign: boolean;
  readonly claim: Claim | undefined;
  /** The rule or map element that translated it. */
  readonly translator: unknown;
}

/** What becomes of one protocol's packets on one interface. */
export interface Passing {
  readonly arrival: Arrival;
  readonly protocol: Protocol;
  readonly endings: Ending[];
  /** What the host's input rules would refuse, if nothing were forwarded. */
  readonly refusedByInput: Flow[];
}

export interface Survey {
  readonly topology: Topology;
  readonly passings: readonly Passing[];
  readonly nodePorts: readonly DeclaredNodePort[];
  readonly proxy: ObservedProxy | undefined;
  readonly firewall: Firewall;
  /** Set when the rules could not be followed at all. */
  readonly failure?: string | undefined;
  /** Follows some packets again, keeping what decided. */
  retrace(arrival: Arrival, protocol: Protocol, destination: bigint, port: number): Outcome[];
}

const NO_RULES: Ruleset = { tables: [], ipsets: new Map() };

function departure(
  arrival: Arrival,
  protocol: Protocol,
  destination: Ranges,
  port: Ranges,
  boundPorts: Ranges | undefined,
): Departure {
  const flows = [
    {
      port,
      source: arrival.plausibleSources,
      destination,
      sourcePort: CLIENT_PORTS,
      state: UNTOUCHED,
    },
  ];
  const device = arrival.zone === "loopback" ? undefined : arrival.device;
  return {
    family: arrival.family,
    protocol: BigInt(PROTOCOL_NUMBERS[protocol]),
    device,
    flows,
    boundPorts,
    translates: true,
    keepsTrace: false,
  };
}

function refusedByInput(kernel: Kernel, trip: Departure): Flow[] {
  return travel(kernel, { ...trip, translates: false, skips: isKubeProxyChain })
    .filter(({ fate, hook, flow }) => fate === "refused" && hook === "input" && flow.state.doubt === undefined)
    .map(({ flow }) => flow);
}

function both(a: AddressSet, b: AddressSet): AddressSet {
  return { 4: union(a[4], b[4]), 6: union(a[6], b[6]) };
}

/** The lists are joined by spaces, so that they compare by value. */
function conduct(
  network: NetworkFacts | undefined,
  netfilter: NetfilterFacts | undefined,
  ipvs: IpvsFacts | undefined,
  bindList: string,
  podList: string,
  clusterList: string,
  portList: string | undefined,
): Survey {
  const ruleset = netfilter === undefined ? NO_RULES : rulesetOf(netfilter);
  const binds = bindList.split(" ").filter(Boolean);
  const boundPorts =
    portList === undefined ? undefined : rangesOf(portList.split(" ").flatMap((port) => only(BigInt(port))));
  const topology = topologyOf(network ?? assumedNetwork(binds), {
    binds,
    podNetworks: both(podNetworksIn(ruleset), addressSet(podList.split(" "))),
    clusterAddresses: both(clusterAddressesIn(ruleset), addressSet(clusterList.split(" "))),
  });
  const newKernel = (): Kernel => kernelOf(topology.network, ruleset.tables, ipvs);
  const kernel = newKernel();
  const nodePorts = declaredNodePorts(ruleset);
  const proxy = observeProxy(ruleset, ipvs, nodePorts, kernel, topology);
  const attribute = createAttributor(ruleset, nodePorts, proxy?.mode === "ipvs");

  function follow(walked: Kernel, arrival: Arrival, protocol: Protocol): Passing {
    const { family, direct, indirect, zone } = arrival;
    const values = [...direct, ...indirect].map(({ value }) => value);
    const own = rangesOf((zone === "loopback" ? values : [...values, STAND_IN[family]]).flatMap(only));
    const trip = (destination: Ranges): Departure => departure(arrival, protocol, destination, ALL_PORTS, boundPorts);
    // Two trips, so that no flow mixes the node's addresses with others.
    const trips =
      zone === "external" ? [trip(own), { ...trip(topology.foreign[family]), isForeign: true }] : [trip(own)];
    const passing: Passing = { arrival, protocol, endings: [], refusedByInput: [] };
    for (const { flow, fate } of trips.flatMap((each) => travel(walked, each))) {
      const { toAddress, toPort, doubt, translatedBy } = flow.state;
      const isForeign = !overlaps(flow.destination, own);
      const claim = attribute(flow, family, protocol, !isForeign);
      const isForSocket = fate === "local" && translatedBy === undefined;
      if (claim === undefined && doubt === undefined && !isForSocket) continue;
      const translator =
        typeof translatedBy === "object" ? (translatedBy.element ?? translatedBy.rule) : translatedBy && flow;
      passing.endings.push({
        passing,
        port: flow.port,
        source: flow.source,
        destination: flow.destination,
        fate: claim === undefined && !isForSocket ? "refused" : fate,
        isForeign,
        toAddress,
        toPort,
        doubt,
        claim,
        translator,
      });
    }
    if (zone === "external" && passing.endings.some(({ fate }) => fate === "forwarded")) {
      for (const flow of refusedByInput(walked, trip(own))) passing.refusedByInput.push(flow);
    }
    return passing;
  }

  const followAll = (walked: Kernel): Passing[] =>
    topology.arrivals.flatMap((arrival) => PROTOCOLS.map((protocol) => follow(walked, arrival, protocol)));
  const survey = { topology, nodePorts, proxy, firewall: firewallOf(ruleset) };
  try {
    const retrace: Survey["retrace"] = (arrival, protocol, destination, port) =>
      travel(newKernel(), {
        ...departure(arrival, protocol, only(destination), only(BigInt(port)), boundPorts),
        keepsTrace: true,
      });
    return { ...survey, passings: followAll(kernel), retrace };
  } catch (error) {
    if (!(error instanceof TooIntricate)) throw error;
    return {
      ...survey,
      passings: followAll(kernelOf(topology.network, [], undefined)),
      failure: "the rules have too many cases to follow",
      retrace: () => [],
    };
  }
}

const lastSurvey = rememberingLast(conduct);

const asksAboutSockets = rememberingLast((netfilter: NetfilterFacts | undefined): boolean =>
  [...(netfilter?.iptables.map(({ text }) => text) ?? []), ...(netfilter?.nftables ?? [])].some((text) =>
    / -m socket|"socket":/.test(text),
  ),
);

export function surveyOf({ network, netfilter, ipvs, sockets, kubernetes }: Facts): Survey {
  const list = (items: readonly (string | number)[]): string => [...new Set(items)].sort().join(" ");
  const held = new Set(
    network?.interfaces.flatMap(({ zone, addresses }) =>
      zone === "container" ? [] : addresses.map(({ address }) => address),
    ),
  );
  const listeners = sockets?.listeners ?? [];
  const podNetworks = [...(kubernetes?.node?.podCidrs ?? []), ...(kubernetes?.kubeProxy?.clusterCidrs ?? [])];
  return lastSurvey(
    network,
    netfilter,
    ipvs,
    list(listeners.map(({ address }) => address).filter((address) => !isWildcard(address) && !held.has(address))),
    list(podNetworks),
    // Only IPVS may hold ClusterIPs that no rule names as such.
    list(
      ipvs?.services.length ? (kubernetes?.services?.flatMap(({ clusterAddresses }) => clusterAddresses) ?? []) : [],
    ),
    sockets && asksAboutSockets(netfilter) ? list([0, ...listeners.map(({ port }) => port)]) : undefined,
  );
}
