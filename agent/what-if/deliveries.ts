// Which packets two walks deliver to one address, to a socket or onward, and how those differ.

import type { Family } from "../../lib/ip/address.ts";
import { subtractBoxes } from "../../lib/ip/boxes.ts";
import type { Protocol } from "../../lib/ip/protocol.ts";
import {
  createRangesNumbering,
  intersect,
  isSubset,
  NOTHING,
  type Ranges,
  soleMember,
  union,
} from "../../lib/ip/ranges.ts";
import { entryOf, memoized } from "../../lib/memoize.ts";
import type { PortOutcome } from "../exposure/outcomes.ts";
import type { Reachability } from "../exposure/reachability.ts";
import { itemsAt, type Segments, segmentAt, segmentsOf, splitBySegments } from "../walk/segments.ts";
import { addressesOfSenders } from "../walk/source-classes.ts";

const SIDES = ["port", "source", "sourcePort"] as const;

/** Every combination of some ports, sources and source ports. */
export type Packets = Pick<PortOutcome, (typeof SIDES)[number]>;

export interface Way {
  readonly family: Family;
  readonly device: string;
  readonly address: bigint;
}

type Finder<Found> = (way: Way, protocol: Protocol, ports: Ranges) => Found;

/** Packets that may be delivered count as delivered. */
function createDeliveryFinder({ byInterface }: Reachability): Finder<readonly Packets[]> {
  const idOf = createRangesNumbering();
  const exact = new Map<string, Ranges>();
  /** The walk keeps a large set whole. Here it is cut out, once for all the outcomes that met it alike. */
  const sourcesOf = (outcome: PortOutcome): Ranges =>
    outcome.among?.sides.length
      ? entryOf(exact, `${outcome.among.id} ${idOf(outcome.source)}`, () => addressesOfSenders(outcome))
      : outcome.source;

  const index = memoized((family: Family, device: string, protocol: Protocol) => {
    const via = byInterface.find(
      (one) => one.protocol === protocol && one.ingress.family === family && one.ingress.device === device,
    );
    const delivered = (via?.outcomes ?? [])
      .filter(({ fate }) => fate !== "refused")
      .map((one) => ({
        destination: one.destination,
        port: one.port,
        source: sourcesOf(one),
        sourcePort: one.sourcePort,
      }));
    // Thousands of Services may have one port, each on an address of its own.
    const byAddress = segmentsOf(delivered, ({ destination }) => destination);
    const byPort = memoized((at: number) => segmentsOf<Packets>(byAddress.items[at] ?? [], ({ port }) => port));
    return (address: bigint) => byPort(segmentAt(byAddress, address));
  });
  const byWay = new Map<Way, Map<Protocol, Segments<Packets>>>();

  return (way, protocol, ports) => {
    const ofWay = entryOf(byWay, way, () => new Map());
    const segments = entryOf(ofWay, protocol, () => index(way.family, way.device, protocol)(way.address));
    const port = soleMember(ports);
    if (port !== undefined) return itemsAt(segments, port);
    const found = new Set<Packets>();
    splitBySegments(segments, ports, (_part, at) => {
      for (const packets of segments.items[at] ?? []) found.add(packets);
    });
    return [...found];
  };
}

export function sourcesIn(all: readonly Packets[]): Ranges {
  return all.map(({ source }) => source).reduce(union, NOTHING);
}

/** The parts of `all` that have these ports and sources. */
export function limitedTo(all: readonly Packets[], ports: Ranges, sources: Ranges): Packets[] {
  return all
    .map(({ port, source, sourcePort }) => ({
      port: intersect(port, ports),
      source: isSubset(source, sources) ? source : intersect(source, sources),
      sourcePort,
    }))
    .filter(({ port, source }) => port.length > 0 && source.length > 0);
}

export function difference(all: readonly Packets[], removed: readonly Packets[]): readonly Packets[] {
  return subtractBoxes(SIDES, all, removed);
}

/** What each walk delivers of some ports by one way. Neighbouring ports that fare alike may be among them. */
export interface Deliveries {
  readonly ports: Ranges;
  readonly before: readonly Packets[];
  readonly after: readonly Packets[];
}

export function compareWalks(before: Reachability, after: Reachability): Finder<Deliveries> {
  const [had, has] = [createDeliveryFinder(before), createDeliveryFinder(after)];
  return (way, protocol, ports) => ({ ports, before: had(way, protocol, ports), after: has(way, protocol, ports) });
}

/** The packets from these sources that only the first walk delivers. Compare the other way round for what is gained. */
export function lostIn({ ports, before, after }: Deliveries, sources: Ranges): readonly Packets[] {
  return difference(limitedTo(before, ports, sources), after);
}
