// Cilium's pinned maps: which layouts are known, and reading a map only once its layout has been checked.
import type { Family } from "../../../lib/ip/address.ts";
import type { FileTree } from "../../node/files.ts";
import { MAP_TYPE, UnknownLayout } from "../map-contents.ts";
import type { Bpf, BpfMap, MapContents } from "../syscall.ts";

export interface Layout {
  /** The pin's name, less its version and its endpoint's number. */
  readonly stem: string;
  readonly type: number;
  readonly keySize: number;
  /** The sizes of a value, for each version's suffix. The newest version comes last. */
  readonly versions: Readonly<Record<string, readonly number[]>>;
}

const sized = (family: Family, ipv4: number, ipv6: number): number => (family === 4 ? ipv4 : ipv6);

export const LAYOUTS = {
  services: (family: Family): Layout => ({
    stem: `cilium_lb${family}_services`,
    type: MAP_TYPE.hash,
    keySize: sized(family, 12, 24),
    versions: { _v2: [12] },
  }),
  backends: (family: Family): Layout => ({
    stem: `cilium_lb${family}_backends`,
    type: MAP_TYPE.hash,
    keySize: 4,
    versions: { _v3: [sized(family, 12, 24)] },
  }),
  sourceRanges: (family: Family): Layout => ({
    stem: `cilium_lb${family}_source_range`,
    type: MAP_TYPE.trie,
    keySize: sized(family, 12, 24),
    versions: { "": [1] },
  }),
  endpoints: { stem: "cilium_lxc", type: MAP_TYPE.hash, keySize: 20, versions: { "": [48] } },
  ipcache: { stem: "cilium_ipcache", type: MAP_TYPE.trie, keySize: 24, versions: { "": [12], _v2: [24] } },
  policy: {
    stem: "cilium_policy",
    type: MAP_TYPE.trie,
    keySize: 12,
    versions: { "": [24], _v2: [8, 12, 24], _v3: [12] },
  },
  deviceCalls: { stem: "cilium_calls_netdev", type: MAP_TYPE.programs, keySize: 4, versions: { "": [4] } },
} as const;

export interface Maps {
  readonly pins: readonly string[];
  /** Undefined if the map is not pinned. `number` is that of an endpoint or interface that has a map of its own. */
  open<T>(layout: Layout, read: (map: BpfMap) => T, number?: number): T | undefined;
}

function versionOf(suffix: string): number {
  return Number(suffix.slice(2));
}

export function openMaps(bpf: Bpf, globals: FileTree, pins: readonly string[]): Maps {
  return {
    pins,
    open({ stem, type, keySize, versions }, read, number) {
      const ending = number === undefined ? "" : `_${String(number).padStart(5, "0")}`;
      const pattern = new RegExp(`^${stem}(_v\\d+|)${ending}$`);
      // An upgrade leaves the older map pinned for a while.
      const [suffix] = pins.flatMap((pin) => pattern.exec(pin)?.[1] ?? []).sort((a, b) => versionOf(b) - versionOf(a));
      if (suffix === undefined) return undefined;
      const name = stem + suffix + ending;
      return bpf.withMap(globals.path(name), (map) => {
        if (map.type === type && map.keySize === keySize && versions[suffix]?.includes(map.valueSize)) return read(map);
        throw new UnknownLayout(name, map);
      });
    },
  };
}

export const EMPTY: MapContents = { keys: Buffer.alloc(0), values: Buffer.alloc(0) };

export function readWhole(maps: Maps, layout: Layout): MapContents | undefined {
  return maps.open(layout, (map) => map.readAll());
}
