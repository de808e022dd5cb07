// From the bytes of one family's service, backend and source-range maps to its front ends.
import type { Family } from "../../../lib/ip/address.ts";
import { PROTOCOL_NUMBERS, PROTOCOLS } from "../../../lib/ip/protocol.ts";
import { readU16, readU32 } from "../../netlink/bytes.ts";
import { addressAt, addressSize, itemsAt, joinedByAddress, WORD, wordsOf } from "../map-contents.ts";
import type { MapContents } from "../syscall.ts";
import type { CiliumBackend, FrontEnd } from "./facts.ts";

export interface ServiceMaps {
  readonly services: MapContents;
  readonly backends: MapContents;
  /** Undefined where an older agent has the check switched off. */
  readonly sourceRanges: MapContents | undefined;
  readonly endpoints: MapContents;
}

/** A service's key is its address and then these. Slot 0 is the front end, and those from 1 on are its backends. */
const KEY = { port: 0, slot: 2, protocol: 4, scope: 5, size: 8 } as const;
/** `id` is a backend's in its slot, and Envoy's port in slot 0. Source ranges go by `frontEndId`. */
const VALUE = { id: 0, count: 4, frontEndId: 6, flags: 8, flags2: 9, size: 12 } as const;
const FLAG = {
  externalIp: 0x01,
  nodePort: 0x02,
  local: 0x04,
  hostPort: 0x08,
  loadBalancer: 0x20,
  routable: 0x40,
  sourceRanges: 0x80,
};
const FLAG2 = { localRedirect: 0x01, l7: 0x04, loopback: 0x08, twoScopes: 0x20, denyRanges: 0x40 };
/** A backend's value is its address and then 8 bytes, of which the port comes first. */
const BACKEND = { keySize: 4, tailSize: 8 } as const;
/** The prefix length counts the front end's id and its padding. */
const RANGE_KEY = { frontEndId: 4, address: 8, fixedBits: 32 } as const;
const ENDPOINT = { keySize: 20, family: 16, valueSize: 48, flags: 8, isHost: 1 } as const;

/** Undefined for a ClusterIP. */
function typeOf(flags: number, flags2: number): FrontEnd["type"] | undefined {
  if (flags & FLAG.nodePort) return "NodePort";
  if (flags & FLAG.hostPort) return "hostPort";
  if (flags & FLAG.loadBalancer) return "LoadBalancer";
  if (flags & FLAG.externalIp) return "externalIP";
  return flags2 & FLAG2.localRedirect ? "local redirect" : undefined;
}

function localPlaces({ keys, values }: MapContents, family: Family): Map<string, CiliumBackend["place"]> {
  const places = new Map<string, CiliumBackend["place"]>();
  for (let index = 0; index < keys.length / ENDPOINT.keySize; index++) {
    const key = index * ENDPOINT.keySize;
    if (keys[key + ENDPOINT.family] !== (family === 4 ? 1 : 2)) continue;
    const isHost = readU32(values, index * ENDPOINT.valueSize + ENDPOINT.flags) & ENDPOINT.isHost;
    places.set(addressAt(keys, key, family), isHost ? "host" : "pod");
  }
  return places;
}

function backendFinder(
  { backends, endpoints }: ServiceMaps,
  family: Family,
): (id: number) => CiliumBackend | undefined {
  const places = localPlaces(endpoints, family);
  const indexes = new Map<number, number>();
  for (let index = 0; index < backends.keys.length / BACKEND.keySize; index++)
    indexes.set(readU32(backends.keys, index * BACKEND.keySize), index);
  return (id) => {
    const index = indexes.get(id);
    if (index === undefined) return undefined;
    const start = index * (addressSize(family) + BACKEND.tailSize);
    const address = addressAt(backends.values, start, family);
    const port = backends.values.readUInt16BE(start + addressSize(family));
    return { address, port, place: places.get(address) ?? "remote" };
  };
}

function rangesByFrontEnd({ keys }: MapContents, family: Family): Map<number, string[]> {
  const ranges = new Map<number, string[]>();
  for (let key = 0; key < keys.length; key += RANGE_KEY.address + addressSize(family)) {
    const id = keys.readUInt16BE(key + RANGE_KEY.frontEndId);
    const cidr = `${addressAt(keys, key + RANGE_KEY.address, family)}/${readU32(keys, key) - RANGE_KEY.fixedBits}`;
    ranges.set(id, [...(ranges.get(id) ?? []), cidr].sort());
  }
  return ranges;
}

function worthKeeping(backends: readonly CiliumBackend[]): CiliumBackend[] {
  const sorted = backends.toSorted((a, b) =>
    a.address === b.address ? a.port - b.port : a.address < b.address ? -1 : 1,
  );
  const firstRemote = sorted.find(({ place }) => place === "remote");
  return sorted.filter((backend) => backend.place !== "remote" || backend === firstRemote);
}

/** Most of a large map, and most changes to it, are ClusterIPs. This runs in most scans, hence the bare loops. */
export function withoutClusterIps(maps: ServiceMaps, family: Family): ServiceMaps {
  const { keys, values } = maps.services;
  const keySize = addressSize(family) + KEY.size;
  const count = values.length / VALUE.size;
  const halves = new Uint16Array(values.buffer, values.byteOffset, values.length / 2);
  const [words, firstId, stride] = [wordsOf(values), VALUE.frontEndId / 2, VALUE.size / 2];

  // Older agents write no flags in a backend's slot, only its front end's id.
  const isWanted = new Uint8Array(2 ** 16);
  for (let index = 0, slot = addressSize(family) + KEY.slot; index < count; index++, slot += keySize) {
    if (keys[slot] || keys[slot + 1]) continue;
    const value = index * VALUE.size;
    if (typeOf(values[value + VALUE.flags] as number, values[value + VALUE.flags2] as number) !== undefined)
      isWanted[halves[firstId + index * stride] as number] = 1;
  }
  const kept: number[] = [];
  for (let index = 0; index < count; index++)
    if (isWanted[halves[firstId + index * stride] as number]) kept.push(index);

  const backendIds = new Set(kept.map((index) => words[(index * VALUE.size + VALUE.id) / WORD]));
  const ids = wordsOf(maps.backends.keys);
  const used: number[] = [];
  for (let index = 0; index < ids.length; index++) if (backendIds.has(ids[index])) used.push(index);
  return {
    ...maps,
    services: { keys: itemsAt(keys, kept, keySize), values: itemsAt(values, kept, VALUE.size) },
    backends: {
      keys: itemsAt(maps.backends.keys, used, BACKEND.keySize),
      values: itemsAt(maps.backends.values, used, addressSize(family) + BACKEND.tailSize),
    },
  };
}

export function decodeFrontEnds(maps: ServiceMaps, family: Family): FrontEnd[] {
  const { keys, values } = maps.services;
  const keySize = addressSize(family) + KEY.size;
  const findBackend = backendFinder(maps, family);
  const ranges = maps.sourceRanges && rangesByFrontEnd(maps.sourceRanges, family);
  const slots = new Map<string, number>();
  const frontEnds: number[] = [];
  const tailOf = (index: number): number => index * keySize + addressSize(family);
  const slotKey = (index: number, slot: number): string => {
    const tail = tailOf(index);
    return `${keys.toString("latin1", index * keySize, tail + KEY.slot)} ${keys[tail + KEY.protocol]} ${keys[tail + KEY.scope]} ${slot}`;
  };
  const idOf = (index: number): number => values.readUInt16BE(index * VALUE.size + VALUE.frontEndId);
  const slotOf = (index: number): number => readU16(keys, tailOf(index) + KEY.slot);
  const count = keys.length / keySize;

  for (let index = 0; index < count; index++) {
    if (slotOf(index) === 0) frontEnds.push(index);
    else slots.set(slotKey(index, slotOf(index)), readU32(values, index * VALUE.size + VALUE.id));
  }

  function decode(index: number): [string, Omit<FrontEnd, "addresses">][] {
    const [tail, value] = [tailOf(index), index * VALUE.size];
    const [flags, flags2] = [values.readUInt8(value + VALUE.flags), values.readUInt8(value + VALUE.flags2)];
    const type = typeOf(flags, flags2);
    const protocol = PROTOCOLS.find((name) => PROTOCOL_NUMBERS[name] === keys[tail + KEY.protocol]);
    if (type === undefined || (protocol === undefined && keys[tail + KEY.protocol] !== 0)) return [];
    const backends = Array.from({ length: readU16(values, value + VALUE.count) }, (_, slot) =>
      findBackend(slots.get(slotKey(index, slot + 1)) ?? -1),
    );
    const sources = {
      ranges: ranges?.get(idOf(index)) ?? [],
      deny: (flags2 & FLAG2.denyRanges) !== 0,
    };
    const outerScope = flags2 & FLAG2.twoScopes ? "outsiders" : "all";
    const entry: Omit<FrontEnd, "addresses"> = {
      family,
      protocol,
      port: keys.readUInt16BE(tail + KEY.port),
      type,
      serves: keys[tail + KEY.scope] === 0 ? outerScope : "node",
      routable: (flags & FLAG.routable) !== 0,
      loopback: type === "hostPort" && flags2 & FLAG2.loopback ? true : undefined,
      awaitsLocal: backends.length === 0 && flags & FLAG.local ? true : undefined,
      proxyPort: flags2 & FLAG2.l7 ? values.readUInt16BE(value + VALUE.id) : undefined,
      sources: ranges !== undefined && flags & FLAG.sourceRanges ? sources : undefined,
      backends: worthKeeping(backends.filter((backend) => backend !== undefined)),
      unsettled: backends.includes(undefined) ? true : undefined,
    };
    return [[addressAt(keys, index * keySize, family), entry]];
  }

  return joinedByAddress(frontEnds.flatMap(decode));
}
