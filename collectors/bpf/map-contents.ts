// What the readers of data planes' maps share.
import { addressFromBytes, compareAddresses, type Family, formatAddress } from "../../lib/ip/address.ts";
import { withoutUndefined } from "../../lib/plain.ts";
import type { MapShape } from "./syscall.ts";

export const MAP_TYPE = { hash: 1, programs: 3, trie: 11 } as const;
export const WORD = 4;

/** Its message names the map and its sizes. */
export class UnknownLayout extends Error {
  constructor(name: string, { type, keySize, valueSize }: MapShape) {
    super(`${name} (type ${type}, ${keySize}-byte keys, ${valueSize}-byte values)`);
  }
}

export const addressSize = (family: Family): number => (family === 4 ? 4 : 16);

export function addressAt(bytes: Buffer, start: number, family: Family): string {
  if (family === 4) return `${bytes[start]}.${bytes[start + 1]}.${bytes[start + 2]}.${bytes[start + 3]}`;
  return formatAddress(addressFromBytes(bytes.subarray(start, start + 16)));
}

/** In the machine's own order, as the maps' ids are. Every key and value here is a whole number of words. */
export function wordsOf(bytes: Buffer): Uint32Array {
  return new Uint32Array(bytes.buffer, bytes.byteOffset, bytes.length / WORD);
}

export function itemsAt(bytes: Buffer, indexes: readonly number[], size: number): Buffer {
  const [words, width] = [wordsOf(bytes), size / WORD];
  const picked = new Uint32Array(indexes.length * width);
  for (let item = 0, end = 0; item < indexes.length; item++) {
    const start = (indexes[item] as number) * width;
    for (let word = 0; word < width; word++) picked[end++] = words[start + word] as number;
  }
  return Buffer.from(picked.buffer);
}

/** Joins front ends that differ only in their address, and puts them in an order that does not depend on the map's. */
export function joinedByAddress<Entry extends { readonly port: number }>(
  entries: readonly (readonly [string, Entry])[],
): (Entry & { addresses: string[] })[] {
  const groups = new Map<string, Entry & { addresses: string[] }>();
  for (const [address, entry] of entries) {
    const key = `${String(entry.port).padStart(5)} ${JSON.stringify(entry)}`;
    if (!groups.has(key)) groups.set(key, withoutUndefined({ ...entry, addresses: [] }));
    groups.get(key)?.addresses.push(address);
  }
  for (const { addresses } of groups.values()) addresses.sort(compareAddresses);
  return [...groups.keys()].sort().flatMap((key) => groups.get(key) ?? []);
}
