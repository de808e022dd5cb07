// A load balancer's front ends, arranged by protocol and port, and the lookup that gives each its packets.
import type { Family } from "../../lib/ip/address.ts";
import { addressSet } from "../../lib/ip/cidr.ts";
import { PROTOCOL_NUMBERS, type Protocol } from "../../lib/ip/protocol.ts";
import { contains, intersect, only, type Range, type Ranges, rangesOf, subtract } from "../../lib/ip/ranges.ts";
import { type Flow, narrowed } from "../walk/flow.ts";

interface Keyed {
  readonly family: Family;
  readonly addresses: readonly string[];
  /** Left out where it takes every protocol. */
  readonly protocol?: Protocol | undefined;
  readonly port: number;
}

export interface ServiceRow<FrontEnd> {
  readonly frontEnd: FrontEnd;
  /** No two rows of one port share an address. */
  readonly addresses: Ranges;
}

/** The rows of one family and protocol, by port. */
export type ServiceTable<FrontEnd> = ReadonlyMap<bigint, readonly ServiceRow<FrontEnd>[]>;

export function addressesOf({ addresses, family }: Keyed): Ranges {
  return addressSet(addresses)[family];
}

/** Where rows overlap, one for this very protocol wins over one for any, and then the earlier. */
export function tableOf<FrontEnd extends Keyed>(
  rows: readonly ServiceRow<FrontEnd>[],
  family: Family,
  protocolNumber: bigint,
): ServiceTable<FrontEnd> {
  const isExact = (protocol: Protocol | undefined): boolean =>
    protocol !== undefined && BigInt(PROTOCOL_NUMBERS[protocol]) === protocolNumber;
  const ofFamily = rows.filter(({ frontEnd }) => frontEnd.family === family && frontEnd.port !== 0);
  const inOrder = [
    ...ofFamily.filter(({ frontEnd }) => isExact(frontEnd.protocol)),
    ...ofFamily.filter(({ frontEnd }) => frontEnd.protocol === undefined),
  ];
  const table = new Map<bigint, ServiceRow<FrontEnd>[]>();
  const taken = new Set<string>();
  for (const { frontEnd, addresses } of inOrder) {
    const port = BigInt(frontEnd.port);
    const free = addresses.filter((range) => !taken.has(`${port} ${range}`));
    for (const range of free) taken.add(`${port} ${range}`);
    if (!table.has(port)) table.set(port, []);
    table.get(port)?.push({ frontEnd, addresses: free });
  }
  return table;
}

/** Hands each front end its packets, and returns those that none takes, in as few flows as will hold them. */
export function dispatch<FrontEnd>(
  table: ServiceTable<FrontEnd>,
  flow: Flow,
  take: (part: Flow, frontEnd: FrontEnd) => void,
): Flow[] {
  const passedOver = new Map<string, { readonly destination: Ranges; readonly ports: Range[] }>();
  const looked: Range[] = [];
  for (const [port, rows] of table) {
    if (!contains(flow.port, port)) continue;
    const onPort = narrowed(flow, "port", only(port));
    const taken: Range[] = [];
    for (const { frontEnd, addresses } of rows) {
      const destination = intersect(addresses, flow.destination);
      if (destination.length > 0) take(narrowed(onPort, "destination", destination), frontEnd);
      for (const range of destination) taken.push(range);
    }
    if (taken.length === 0) continue;
    looked.push([port, port]);
    const key = taken.join();
    if (!passedOver.has(key))
      passedOver.set(key, { destination: subtract(flow.destination, rangesOf(taken)), ports: [] });
    passedOver.get(key)?.ports.push([port, port]);
  }
  return [
    narrowed(flow, "port", subtract(flow.port, rangesOf(looked))),
    ...[...passedOver.values()].map(({ destination, ports }) => ({ ...flow, destination, port: rangesOf(ports) })),
  ].filter(({ port, destination }) => port.length > 0 && destination.length > 0);
}
