// From the bytes of one family's NAT maps to its front ends.
import { groupBy } from "../../../lib/group.ts";
import { compareAddresses, type Family } from "../../../lib/ip/address.ts";
import type { Protocol } from "../../../lib/ip/protocol.ts";
import { memoized } from "../../../lib/memoize.ts";
import { withoutUndefined } from "../../../lib/plain.ts";
import { readU16, readU32 } from "../../netlink/bytes.ts";
import { addressAt, addressSize, itemsAt, joinedByAddress, wordsOf } from "../map-contents.ts";
import type { MapContents } from "../syscall.ts";
import type { CalicoBackend, CalicoFrontEnd } from "./facts.ts";
import { type CalicoMaps, LAYOUTS, protocolNumbered, untilDifferent } from "./maps.ts";
import type { Routes } from "./routes.ts";

/** A value, in words. A Service's entries share its id, by which its backends are found. */
const VALUE = { id: 0, count: 1, localCount: 2, flags: 4, words: 5 } as const;
const FLAG = { externalLocal: 1, internalLocal: 2, excluded: 4 } as const;
/** In place of a count. */
const DROP = 0xffffffff;
/** Each NodePort has an entry for this address too, unless its internal traffic policy is Local. */
const ALL_ONES: Readonly<Record<Family, string>> = {
  4: "255.255.255.255",
  6: "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff",
};
/** The maps are read one after another, so a backend can be replaced in between. */
const ATTEMPTS = 3;

interface NatMaps {
  readonly frontEnds: MapContents;
  readonly backends: MapContents;
}

interface Entry extends Readonly<Record<"id" | "count" | "localCount" | "flags" | "port", number>> {
  readonly address: string;
  readonly protocol: Protocol;
  readonly source: string;
}

/**
 * Every Service has a ClusterIP, so an id with one entry has nothing else. Most of a large map, and most changes to it,
 * are such entries. This runs in most scans, hence the bare loops.
 */
function withoutLoneEntries({ frontEnds, backends }: NatMaps, family: Family): NatMaps {
  const words = wordsOf(frontEnds.values);
  const [seen, shared] = [new Set<number | undefined>(), new Set<number | undefined>()];
  for (let at = 0; at < words.length; at += VALUE.words)
    (seen.has(words[at]) || words[at + VALUE.count] === DROP ? shared : seen).add(words[at]);
  const picked = (
    { keys, values }: MapContents,
    ids: Uint32Array,
    stride: number,
    layout: typeof LAYOUTS.backends,
  ): MapContents => {
    const kept: number[] = [];
    for (let index = 0; index * stride < ids.length; index++) if (shared.has(ids[index * stride])) kept.push(index);
    const { keySize, valueSize } = layout(family);
    return { keys: itemsAt(keys, kept, keySize), values: itemsAt(values, kept, valueSize) };
  };
  return {
    frontEnds: picked(frontEnds, words, VALUE.words, LAYOUTS.frontEnds),
    backends: picked(backends, wordsOf(backends.keys), 2, LAYOUTS.backends),
  };
}

/** A key is a prefix length, the address, port and protocol, and then as much of the source as the prefix covers. */
function entriesIn({ keys, values }: MapContents, family: Family): Entry[] {
  const [size, words, { keySize }] = [addressSize(family), wordsOf(values), LAYOUTS.frontEnds(family)];
  const entries: Entry[] = [];
  for (let key = 0, value = 0; key < keys.length; key += keySize, value += VALUE.words) {
    const protocol = protocolNumbered(keys[key + size + 6]);
    if (protocol === undefined) continue;
    const word = (offset: number): number => words[value + offset] as number;
    entries.push({
      address: addressAt(keys, key + 4, family),
      port: readU16(keys, key + size + 4),
      protocol,
      source: `${addressAt(keys, key + size + 7, family)}/${readU32(keys, key) - 8 * (size + 3)}`,
      id: word(VALUE.id),
      count: word(VALUE.count),
      localCount: word(VALUE.localCount),
      flags: word(VALUE.flags),
    });
  }
  return entries;
}

/** A key is a Service's id and an ordinal, with the local backends first. A value is an address and a port. */
function backendFinder(
  { keys, values }: MapContents,
  family: Family,
  routes: Routes,
): (id: number, count: number, localCount: number) => Pick<CalicoFrontEnd, "backends" | "unsettled"> {
  const [size, words] = [addressSize(family), wordsOf(keys)];
  const starts = new Map<string, number>();
  for (let index = 0; 2 * index < words.length; index++)
    starts.set(`${words[2 * index]} ${words[2 * index + 1]}`, index * (size + 4));
  return memoized((id: number, count: number, localCount: number) => {
    const found: CalicoBackend[] = [];
    for (let ordinal = 0; ordinal < count; ordinal++) {
      const start = starts.get(`${id} ${ordinal}`);
      if (start === undefined) break;
      const address = addressAt(values, start, family);
      found.push({
        address,
        port: readU16(values, start + size),
        place: routes.placeOf(address),
        local: ordinal < localCount,
      });
    }
    found.sort((a, b) => compareAddresses(a.address, b.address) || a.port - b.port);
    const alike = groupBy(found, (one) =>
      one.place === "host" || one.place === "pod" ? one : `${one.place} ${one.local}`,
    );
    return { backends: [...alike.values()].map(([first]) => first), unsettled: found.length < count || undefined };
  });
}

/** Nothing says what kind an entry is, but its Service's other entries do. Undefined for one that is no port. */
function typeFinder(
  service: readonly Entry[],
  own: ReadonlySet<string>,
  family: Family,
): (entry: Entry) => CalicoFrontEnd["type"] | undefined {
  const elsewhere = service.filter(({ address }) => !own.has(address) && address !== ALL_ONES[family]);
  const isClusterIpAlone = new Set(elsewhere.map(({ address }) => address)).size === 1;
  const marked = service.find(({ address }) => address === ALL_ONES[family]);
  return ({ address, port, flags, count }) => {
    if (address === ALL_ONES[family]) return undefined;
    if (!own.has(address)) return isClusterIpAlone && count !== DROP ? undefined : "unsorted";
    // An external IP has the port of the ClusterIP.
    const isUnmarkedNodePort = flags & FLAG.internalLocal && !elsewhere.some((other) => other.port === port);
    return marked?.port === port || isUnmarkedNodePort ? "NodePort" : "external";
  };
}

function decodeFrontEnds(
  maps: NatMaps,
  family: Family,
  routes: Routes,
  addresses: readonly string[],
): CalicoFrontEnd[] {
  const entries = entriesIn(maps.frontEnds, family);
  const own = new Set([...addresses, ...routes.hostAddresses]);
  const services = groupBy(entries, ({ id }) => id);
  const typesOf = memoized((id: number) => typeFinder(services.get(id) ?? [], own, family));
  const backendsOf = backendFinder(maps.backends, family, routes);
  // Source ranges are one entry for each range, over one for any source that drops.
  const byDestination = groupBy(entries, ({ address, port, protocol }) => `${address} ${port} ${protocol}`);
  return joinedByAddress(
    [...byDestination.values()].flatMap((all): [string, Omit<CalicoFrontEnd, "addresses">][] => {
      const serving = all.filter(({ count }) => count !== DROP);
      const entry = serving[0] ?? all[0];
      const { id, address, protocol, port, flags, count, localCount } = entry;
      const type = typesOf(id)(entry);
      if (type === undefined) return [];
      const has = (flag: number): true | undefined => (flags & flag ? true : undefined);
      const frontEnd = {
        family,
        protocol,
        port,
        type,
        externalLocal: has(FLAG.externalLocal),
        internalLocal: has(FLAG.internalLocal),
        excluded: has(FLAG.excluded),
        sources: serving.length < all.length ? serving.map(({ source }) => source).sort() : undefined,
        ...backendsOf(id, count === DROP ? 0 : count, localCount),
      };
      return [[address, withoutUndefined(frontEnd)]];
    }),
  );
}

/** `addresses` are those that the node's interfaces hold. */
export function createFrontEndReader(
  family: Family,
): (maps: CalicoMaps, routes: Routes, addresses: readonly string[]) => CalicoFrontEnd[] {
  const [thin, decode] = [untilDifferent(withoutLoneEntries), untilDifferent(decodeFrontEnds)];
  return (maps, routes, addresses) => {
    for (let attempt = 1; ; attempt++) {
      const bytes = {
        frontEnds: maps.readAll(LAYOUTS.frontEnds(family)),
        backends: maps.readAll(LAYOUTS.backends(family)),
      };
      const frontEnds = decode(thin(bytes, family), family, routes, addresses);
      if (attempt === ATTEMPTS || !frontEnds.some(({ unsettled }) => unsettled)) return frontEnds;
    }
  };
}
