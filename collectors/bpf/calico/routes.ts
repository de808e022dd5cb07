// Felix's map of who is who: this node, its pods, the other nodes and theirs.
import { ADDRESS_BITS, compareAddresses, type Family } from "../../../lib/ip/address.ts";
import { addressSet, includesAddress } from "../../../lib/ip/cidr.ts";
import { entryOf } from "../../../lib/memoize.ts";
import { readU32 } from "../../netlink/bytes.ts";
import { addressAt, addressSize } from "../map-contents.ts";
import type { MapContents } from "../syscall.ts";
import type { CalicoBackend } from "./facts.ts";

const FLAG = { pod: 0x04, local: 0x08, host: 0x10 } as const;

export interface Routes {
  readonly hostAddresses: string[];
  /** By the index of the pod's device. */
  readonly podAddresses: ReadonlyMap<number, string[]>;
  readonly clusterNetworks: string[];
  placeOf(address: string): CalicoBackend["place"];
}

/** A key is a prefix length and an address. A value is flags, and then the index of a local pod's device. */
export function decodeRoutes({ keys, values }: MapContents, family: Family): Routes {
  const places = new Map<string, CalicoBackend["place"]>();
  const podAddresses = new Map<number, string[]>();
  const [known, clusterNetworks]: [string[], string[]] = [[], []];
  for (let at = 0; at < keys.length; at += 4 + addressSize(family)) {
    const [length, address, flags] = [readU32(keys, at), addressAt(keys, at + 4, family), readU32(values, at)];
    known.push(`${address}/${length}`);
    if (!(flags & (FLAG.pod | FLAG.host))) continue;
    clusterNetworks.push(`${address}/${length}`);
    if (!(flags & FLAG.local) || length !== ADDRESS_BITS[family]) continue;
    places.set(address, flags & FLAG.host ? "host" : "pod");
    if (!(flags & FLAG.host)) entryOf(podAddresses, readU32(values, at + 4), () => []).push(address);
  }
  const routed = addressSet(known);
  return {
    hostAddresses: [...places.keys()].filter((address) => places.get(address) === "host").sort(compareAddresses),
    podAddresses,
    clusterNetworks,
    placeOf: (address) => places.get(address) ?? (includesAddress(routed, address) ? "remote" : "outside"),
  };
}
