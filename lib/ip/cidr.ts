import { entryOf } from "../memoize.ts";
import { ADDRESS_BITS, type Address, type Family, formatAddress, parseAddress } from "./address.ts";
import { contains, intersect, type Range, type Ranges, rangesOf, subtract } from "./ranges.ts";

export interface Network {
  readonly family: Family;
  readonly range: Range;
}

/** Addresses of both families. */
export type AddressSet = Readonly<Record<Family, Ranges>>;

export function networkOf({ family, value }: Address, prefixLength: number): Network {
  const hostMask = (1n << BigInt(ADDRESS_BITS[family] - prefixLength)) - 1n;
  return { family, range: [value & ~hostMask, value | hostMask] };
}

/** A CIDR, which may have host bits set, or a single address. */
export function parseCidr(text: string): Network | undefined {
  const slash = text.indexOf("/");
  const address = parseAddress(slash < 0 ? text : text.slice(0, slash));
  if (address === undefined) return undefined;
  if (slash < 0) return { family: address.family, range: [address.value, address.value] };
  const length = text.slice(slash + 1);
  const isValid = /^\d{1,3}$/.test(length) && Number(length) <= ADDRESS_BITS[address.family];
  return isValid ? networkOf(address, Number(length)) : undefined;
}

/** For text that is already validated: anything that is no CIDR or address is left out. */
export function addressSet(cidrs: Iterable<string>): AddressSet {
  const ranges: Record<Family, Range[]> = { 4: [], 6: [] };
  for (const cidr of cidrs) {
    const network = parseCidr(cidr);
    if (network !== undefined) ranges[network.family].push(network.range);
  }
  return { 4: rangesOf(ranges[4]), 6: rangesOf(ranges[6]) };
}

export function byFamily(rangesIn: (family: Family) => Ranges): AddressSet {
  return { 4: rangesIn(4), 6: rangesIn(6) };
}

export function inAny(sets: readonly AddressSet[]): AddressSet {
  return byFamily((family) => rangesOf(sets.flatMap((set) => set[family])));
}

export function inBoth(a: AddressSet, b: AddressSet): AddressSet {
  return byFamily((family) => intersect(a[family], b[family]));
}

export function without(set: AddressSet, removed: AddressSet): AddressSet {
  return byFamily((family) => subtract(set[family], removed[family]));
}

const NO_CIDRS: readonly string[] = [];
const differences = new WeakMap<readonly string[], WeakMap<readonly string[], AddressSet>>();

/** The addresses in one list and not in another. The lists can be long, so the result is kept for as long as they are. */
export function listedLess(cidrs = NO_CIDRS, except = NO_CIDRS): AddressSet {
  const byExcept = entryOf(differences, cidrs, () => new WeakMap());
  return entryOf(byExcept, except, () => without(addressSet(cidrs), addressSet(except)));
}

export function includesAddress(set: AddressSet, text: string): boolean {
  const address = parseAddress(text);
  return address !== undefined && contains(set[address.family], address.value);
}

/** The fewest CIDRs that cover exactly these addresses, in order. */
export function toCidrs(family: Family, set: Ranges): string[] {
  const cidrs: string[] = [];
  const oneHost = `/${ADDRESS_BITS[family]}`;
  for (const { 0: first, 1: last } of set) {
    if (first === last) {
      // `join` makes one flat string. With `+`, V8 would keep a tree of the parts, at five times the memory.
      cidrs.push([formatAddress({ family, value: first }), oneHost].join(""));
      continue;
    }
    for (let start = first; start <= last; ) {
      const alignment = start === 0n ? ADDRESS_BITS[family] : log2(start & -start);
      const hostBits = Math.min(alignment, log2(last - start + 1n));
      cidrs.push([formatAddress({ family, value: start }), ADDRESS_BITS[family] - hostBits].join("/"));
      start += 1n << BigInt(hostBits);
    }
  }
  return cidrs;
}

/** Rounded down. A double comes within one of it. */
function log2(value: bigint): number {
  const near = Math.round(Math.log2(Number(value)));
  return value >> BigInt(near) === 0n ? near - 1 : near;
}
