// What Cilium does with a connection to one of its front ends: at tc for a neighbour, and in connect() for the node.
import type { CiliumBackend, CiliumFacts, FrontEnd } from "../../../collectors/bpf/cilium/facts.ts";
import { type Family, formatAddress, parseAddress } from "../../../lib/ip/address.ts";
import { type AddressSet, addressSet } from "../../../lib/ip/cidr.ts";
import { PROTOCOL_NUMBERS } from "../../../lib/ip/protocol.ts";
import { only, overlaps, subtract } from "../../../lib/ip/ranges.ts";
import { isWildcard, LOOPBACK } from "../../../lib/ip/well-known.ts";
import { memoized } from "../../../lib/memoize.ts";
import { splitByValue } from "../../walk/evaluate.ts";
import { doubted, type Flow, type Forward, type HookContext } from "../../walk/flow.ts";
import { type PlaneStage, type StageExits, translated } from "../../walk/plane-stages.ts";
import { lookUpRoutes } from "../../walk/route-lookup.ts";
import { addressesOf, dispatch, type ServiceRow, type ServiceTable, tableOf } from "../service-table.ts";

export const HOST_DEVICE = "cilium_host";
const SCTP = BigInt(PROTOCOL_NUMBERS.sctp);

/** One for each type of front end, so that a port's kind can be told from what forwarded it. */
export const FORWARDS: Readonly<Record<FrontEnd["type"], Forward>> = {
  NodePort: { plane: "Cilium" },
  hostPort: { plane: "Cilium" },
  LoadBalancer: { plane: "Cilium" },
  externalIP: { plane: "Cilium" },
  "local redirect": { plane: "Cilium" },
};

/** Only `explain` shows the text, and it follows one address at a time. */
function describeEntry({ family, protocol, port, type, serves }: FrontEnd, value: bigint): string {
  const address = formatAddress({ family, value });
  const scope = { all: "", outsiders: " for outsiders", node: " for the node and its pods" }[serves];
  const key = `${family === 6 ? `[${address}]` : address}:${port}/${protocol ?? "any"}`;
  return `the ${type} entry ${key}${scope} in Cilium's map cilium_lb${family}_services_v2`;
}

const firstDestination = ({ destination }: Flow): bigint => destination[0]?.[0] ?? 0n;

/** The packets once for each backend that they may go to. Those that go to none are ended here. */
function toBackends(flow: Flow, frontEnd: FrontEnd, entry: string, exits: StageExits): [Flow, CiliumBackend][] {
  const { backends, proxyPort, unsettled, type } = frontEnd;
  if (proxyPort !== undefined) {
    exits.send(exits.note(flow, `${entry} hands it to Envoy, on port ${proxyPort}`), HOST_DEVICE);
    return [];
  }
  if (unsettled) exits.undecided(flow, `a backend that ${entry} counts and the maps do not hold`, FORWARDS[type]);
  else if (backends.length === 0) exits.refuse(flow, `${entry} has no backend`);
  const taken = exits.note(flow, `${entry} takes it`);
  return backends.map((backend) => [
    translated(taken, FORWARDS[type], parseAddress(backend.address)?.value, BigInt(backend.port)),
    backend,
  ]);
}

function sendPastNetfilter(flow: Flow, why: string, place: HookContext, exits: StageExits): void {
  // The route only names the way out: Cilium has a tunnel where the kernel has none.
  lookUpRoutes(flow, place, (part, route) =>
    exits.send(exits.note(part, `${why}, so no netfilter hook sees it`), route?.interfaces[0] ?? HOST_DEVICE),
  );
}

function admitted(flow: Flow, { sources, family }: FrontEnd, entry: string, exits: StageExits): Flow[] {
  if (sources === undefined) return [flow];
  const [inside, outside]: [Flow[], Flow[]] = [[], []];
  splitByValue(flow, "source", addressSet(sources.ranges)[family], inside, outside);
  const ranges = sources.ranges.join(", ") || `no IPv${family} range`;
  for (const part of sources.deny ? inside : outside)
    exits.refuse(part, `${entry} ${sources.deny ? "denies" : "admits only"} ${ranges}`);
  return sources.deny ? outside : inside;
}

function tablesOf(
  rows: readonly ServiceRow<FrontEnd>[],
  takesSctp: boolean,
): (family: Family, protocol: bigint) => ServiceTable<FrontEnd> {
  return memoized((family: Family, protocol: bigint) =>
    tableOf(protocol === SCTP && !takesSctp ? [] : rows, family, protocol),
  );
}

function isUnserved({ backends, unsettled, proxyPort, awaitsLocal }: FrontEnd): boolean {
  return backends.length === 0 && !unsettled && !awaitsLocal && proxyPort === undefined;
}

/** The program on an external interface. */
export function neighbourStage({ frontEnds, hostRouting, sctp, passesUnserved }: CiliumFacts): PlaneStage {
  const external = frontEnds.filter(({ serves }) => serves !== "node");
  const tables = tablesOf(
    external.map((frontEnd) => ({ frontEnd, addresses: addressesOf(frontEnd) })),
    sctp,
  );
  const catchAll = addressSet(external.filter(({ port }) => port === 0).flatMap(({ addresses }) => addresses));

  function onwards(flow: Flow, backend: CiliumBackend, place: HookContext, exits: StageExits): Flow[] {
    if (backend.place === "host" || (backend.place === "pod" && hostRouting === "legacy")) return [flow];
    const isUnsure = backend.place === "pod" && hostRouting === undefined;
    const either = isUnsure ? doubted(flow, "Cilium's host routing mode, which was not read") : flow;
    const why = backend.place === "pod" ? "BPF host routing delivers it" : "its backend is on another host";
    sendPastNetfilter(either, why, place, exits);
    return isUnsure ? [either] : [];
  }

  return (flow, place, exits) => {
    // The program of a bond's port has already seen it.
    if (flow.state.translatedBy !== undefined) return [flow];
    const passing: Flow[] = [];
    const untaken = dispatch(tables(place.family, place.protocol), flow, (part, frontEnd) => {
      const entry = describeEntry(frontEnd, firstDestination(part));
      if (!frontEnd.routable) return exits.refuse(part, `${entry} is not routable`);
      if (passesUnserved && isUnserved(frontEnd)) {
        const why = `${entry} has no backend, and leaves it to the node`;
        return void passing.push(...admitted(part, frontEnd, entry, exits).map((one) => exits.note(one, why)));
      }
      for (const allowed of admitted(translated(part, FORWARDS[frontEnd.type]), frontEnd, entry, exits))
        for (const [sent, backend] of toBackends(allowed, frontEnd, entry, exits))
          passing.push(...onwards(sent, backend, place, exits));
    });
    const dropped: Flow[] = [];
    for (const part of untaken) splitByValue(part, "destination", catchAll[place.family], dropped, passing);
    for (const part of dropped)
      exits.refuse(part, "its address is a LoadBalancer's, and Cilium's entry for port 0 drops every other port");
    return passing;
  };
}

/** Socket load balancing, for connections to `own`: those of the node's addresses that the entries for 0.0.0.0 stand for. */
function socketStage(
  { frontEnds }: CiliumFacts,
  own: AddressSet,
  onwards: (flow: Flow, backend: CiliumBackend, place: HookContext, exits: StageExits) => Flow[],
): PlaneStage {
  const internal = frontEnds.filter(({ serves }) => serves !== "outsiders");
  const named = internal.map((frontEnd) => ({ frontEnd, addresses: subtract(addressesOf(frontEnd), only(0n)) }));
  const surrogates = internal
    .filter(({ addresses, type }) => addresses.some(isWildcard) && (type === "NodePort" || type === "hostPort"))
    .filter(({ loopback, family }) => !loopback || overlaps(own[family], LOOPBACK[family]))
    .map((frontEnd) => ({ frontEnd, addresses: own[frontEnd.family] }));
  const [byAddress, bySurrogate] = [tablesOf(named, false), tablesOf(surrogates, false)];

  return (flow, place, exits) => {
    const passing: Flow[] = [];
    const take = (part: Flow, frontEnd: FrontEnd, address: bigint): void => {
      const taken = translated(
        exits.note(part, "Cilium's socket load balancer sees connect()"),
        FORWARDS[frontEnd.type],
      );
      for (const [sent, backend] of toBackends(taken, frontEnd, describeEntry(frontEnd, address), exits))
        passing.push(...onwards(sent, backend, place, exits));
    };
    const { family, protocol } = place;
    const untaken = dispatch(byAddress(family, protocol), flow, (part, found) =>
      take(part, found, firstDestination(part)),
    ).flatMap((rest) => dispatch(bySurrogate(family, protocol), rest, (part, found) => take(part, found, 0n)));
    return [...untaken, ...passing];
  };
}

export function nodeStage(cilium: CiliumFacts): PlaneStage {
  return socketStage(cilium, LOOPBACK, (flow) => [flow]);
}

/** A pod's connection to the node's address in the pod network. It reaches the node only if its backend is there. */
export function podStage(cilium: CiliumFacts, own: AddressSet): PlaneStage {
  return socketStage(cilium, own, (flow, backend, place, exits) => {
    if (backend.place === "host") return [flow];
    sendPastNetfilter(flow, "it goes from the pod to the backend", place, exits);
    return [];
  });
}
