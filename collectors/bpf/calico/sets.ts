// What a policy leans on: the failsafe ports, and the sets of addresses that its selectors have become.
import { ADDRESS_BITS, type Family } from "../../../lib/ip/address.ts";
import { readU16, readU32 } from "../../netlink/bytes.ts";
import { addressAt } from "../map-contents.ts";
import type { MapContents } from "../syscall.ts";
import type { CalicoFacts, PolicyTier } from "./facts.ts";
import { LAYOUTS, protocolNumbered } from "./maps.ts";

/** Each key starts with a prefix length, which counts the fields before the address too. */
const FAILSAFE = { port: 4, protocol: 6, isOutbound: 7, source: 8, fixedBits: 32 } as const;
const MEMBER = { id: 4, address: 12, fixedBits: 64 } as const;

export function decodeFailsafes({ keys }: MapContents, family: Family): CalicoFacts["failsafes"] {
  const failsafes: CalicoFacts["failsafes"] = [];
  for (let key = 0, { keySize } = LAYOUTS.failsafes(family); key < keys.length; key += keySize) {
    const protocol = protocolNumbered(keys[key + FAILSAFE.protocol]);
    if (protocol === undefined || keys[key + FAILSAFE.isOutbound]) continue;
    const source = `${addressAt(keys, key + FAILSAFE.source, family)}/${readU32(keys, key) - FAILSAFE.fixedBits}`;
    failsafes.push({ protocol, port: readU16(keys, key + FAILSAFE.port), source });
  }
  return failsafes;
}

export function setsNamedIn(tiers: readonly PolicyTier[]): string[] {
  const matches = tiers.flatMap(({ rules }) => rules).flatMap((rule) => rule.matches);
  return [...new Set(matches.flatMap((match) => (match.kind === "set" ? match.id : [])))].sort();
}

export function decodeSets({ keys }: MapContents, family: Family, ids: readonly string[]): CalicoFacts["sets"] {
  const sets = new Map<string, string[]>(ids.map((id) => [id, []]));
  for (let key = 0, { keySize } = LAYOUTS.sets(family); key < keys.length; key += keySize) {
    const id = keys.toString("hex", key + MEMBER.id, key + MEMBER.address);
    const length = readU32(keys, key) - MEMBER.fixedBits;
    if (length > ADDRESS_BITS[family]) sets.delete(id);
    sets.get(id)?.push(`${addressAt(keys, key + MEMBER.address, family)}/${length}`);
  }
  return [...sets].map(([id, cidrs]) => ({ id, family, cidrs }));
}
