// Felix's pinned maps: which layouts are known, and reading a map only once its layout has been checked.
// Addresses are in network order. Ports, like other integers, are in the machine's own.
import { isDeepStrictEqual } from "node:util";
import type { Family } from "../../../lib/ip/address.ts";
import { PROTOCOL_NUMBERS, PROTOCOLS, type Protocol } from "../../../lib/ip/protocol.ts";
import type { FileTree } from "../../node/files.ts";
import { addressSize, MAP_TYPE, UnknownLayout } from "../map-contents.ts";
import type { Bpf, BpfMap, MapContents, MapShape } from "../syscall.ts";

export interface CalicoLayout extends MapShape {
  /** The pins' names, the newest first. Each ends in the version of its layout. */
  readonly pins: readonly string[];
}

const trie = (pin: string, keySize: number, valueSize: number): CalicoLayout => ({
  pins: [pin],
  type: MAP_TYPE.trie,
  keySize,
  valueSize,
});
const programs = (...pins: string[]): CalicoLayout => ({ pins, type: MAP_TYPE.programs, keySize: 4, valueSize: 4 });

export const LAYOUTS = {
  frontEnds: (family: Family): CalicoLayout => trie(`cali_v${family}_nat_fe3`, 8 + 2 * addressSize(family), 20),
  backends: (family: Family): CalicoLayout => ({
    pins: [`cali_v${family}_nat_be`],
    type: MAP_TYPE.hash,
    keySize: 8,
    valueSize: 4 + addressSize(family),
  }),
  routes: (family: Family): CalicoLayout =>
    trie(`cali_v${family}_routes`, 4 + addressSize(family), 4 + addressSize(family)),
  failsafes: (family: Family): CalicoLayout => trie(`cali_v${family}_fsafes2`, 8 + addressSize(family), 4),
  sets: (family: Family): CalicoLayout => trie(`cali_v${family}_ip_sets`, 16 + addressSize(family), 4),
  devices: { pins: ["cali_iface4"], type: MAP_TYPE.hash, keySize: 4, valueSize: 52 },
  policies: programs("cali_jump_ing2", "cali_jump3"),
  xdpPolicies: programs("xdp_cali_jump3"),
} as const;

export interface CalicoMaps {
  /** Throws if the map is not pinned, or is not laid out as expected. */
  open<T>(layout: CalicoLayout, read: (map: BpfMap) => T): T;
  readAll(layout: CalicoLayout): MapContents;
}

const stemOf = (pin: string): string => pin.replace(/\d*$/, "");
const versionOf = (pin: string): number => Number(pin.slice(stemOf(pin).length));

export function openMaps(bpf: Bpf, globals: FileTree, pinned: readonly string[]): CalicoMaps {
  function open<T>({ pins, type, keySize, valueSize }: CalicoLayout, read: (map: BpfMap) => T): T {
    // An upgrade leaves the older map pinned for a while, so the newest counts, known or not.
    const [pin] = pins.flatMap((known) =>
      pinned.filter((one) => stemOf(one) === stemOf(known)).sort((a, b) => versionOf(b) - versionOf(a)),
    );
    if (pin === undefined) throw new Error(`${pins[0]} is not pinned`);
    return bpf.withMap(globals.path(pin), (map) => {
      if (pins.includes(pin) && map.type === type && map.keySize === keySize && map.valueSize === valueSize)
        return read(map);
      throw new UnknownLayout(pin, map);
    });
  }
  return { open, readAll: (layout) => open(layout, (map) => map.readAll()) };
}

export function protocolNumbered(number: number | undefined): Protocol | undefined {
  return PROTOCOLS.find((name) => PROTOCOL_NUMBERS[name] === number);
}

/** Most scans find the same bytes, and comparing costs far less than decoding. */
export function untilDifferent<Args extends unknown[], Result>(
  decode: (...args: Args) => Result,
): (...args: Args) => Result {
  let last: { readonly args: Args; readonly result: Result } | undefined;
  return (...args) => {
    const result = last !== undefined && isDeepStrictEqual(args, last.args) ? last.result : decode(...args);
    last = { args, result };
    return result;
  };
}
