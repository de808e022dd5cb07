// Which sources have which security identity.
import { ADDRESS_BITS, type Address, addressFromBytes, formatAddress, parseAddress } from "../../../lib/ip/address.ts";
import { readU16, readU32, writeU32 } from "../../netlink/bytes.ts";
import type { NetworkFacts } from "../../network/facts.ts";
import type { BpfMap } from "../syscall.ts";
import type { HostFirewall } from "./facts.ts";
import type { CiliumSettings } from "./settings.ts";

const IDENTITY = { host: 1, world: 2, firstAllocated: 100 } as const;
const AGGREGATE = { cluster: 11, mesh: 12, world: 13, remoteNode: 14 } as const;
/** The top byte of an identity. Pods have 0, and their cluster's number in the bits below. */
const SCOPE = { pod: 0, cidr: 1, node: 2 } as const;
const SCOPE_SHIFT = 24;
/** The prefix length counts the cluster's id and the family. */
const KEY = { size: 24, cluster: 4, family: 7, address: 8, fixedBits: 32 } as const;

function identityOf(ipcache: BpfMap, { family, value }: Address, prefixLength: number): number {
  const key = Buffer.alloc(KEY.size);
  writeU32(key, KEY.fixedBits + prefixLength, 0);
  key[KEY.family] = family === 4 ? 1 : 2;
  key.write(value.toString(16).padStart(ADDRESS_BITS[family] / 4, "0"), KEY.address, "hex");
  const entry = ipcache.lookUp(key);
  return entry === undefined ? IDENTITY.world : readU32(entry);
}

export function hostAddresses(ipcache: BpfMap, { interfaces }: NetworkFacts): string[] {
  const isHost = (text: string): boolean => {
    const address = parseAddress(text);
    return address !== undefined && identityOf(ipcache, address, ADDRESS_BITS[address.family]) === IDENTITY.host;
  };
  return interfaces.flatMap(({ addresses }) => addresses.map(({ address }) => address)).filter(isHost);
}

function aggregateOf(identity: number, { clusterId = 0, mostClusters = 255 }: CiliumSettings): number | undefined {
  if (identity < IDENTITY.firstAllocated) return undefined;
  if (identity >>> SCOPE_SHIFT === SCOPE.cidr) return AGGREGATE.world;
  if (identity >>> SCOPE_SHIFT === SCOPE.node) return AGGREGATE.remoteNode;
  return identity >>> (SCOPE_SHIFT - Math.log2(mostClusters + 1)) === clusterId ? AGGREGATE.cluster : AGGREGATE.mesh;
}

/**
 * The ipcache is listed, since nothing else names all the prefixes of a CIDR group. It has every pod of the cluster, and
 * one is kept only if its packets come in bare, and the rules may admit it where they refuse the network around it.
 */
export function networksIn(
  ipcache: BpfMap,
  rules: HostFirewall["rules"],
  settings: CiliumSettings,
  hasAggregates: boolean,
): HostFirewall["networks"] {
  const named = new Set<number | undefined>(rules.map(({ identity }) => identity));
  const deniesSome = rules.some(({ deny, identity }) => deny && identity !== 0);
  const networks = new Map<string, Omit<HostFirewall["networks"][number], "cidr">>([
    ["0.0.0.0/0", { identity: IDENTITY.world }],
    ["::/0", { identity: IDENTITY.world }],
  ]);
  const { keys, values } = ipcache.readAll();
  for (let key = 0, value = 0; key < keys.length; key += KEY.size, value += ipcache.valueSize) {
    const identity = readU32(values, value);
    const aggregate = hasAggregates ? aggregateOf(identity, settings) : undefined;
    const isPod = identity >= IDENTITY.firstAllocated && identity >>> SCOPE_SHIFT === SCOPE.pod;
    if (isPod && (settings.tunnels || !(deniesSome || named.has(identity) || named.has(aggregate)))) continue;
    // An entry with a cluster's id is for the addresses that come out of that cluster's tunnel.
    if (readU16(keys, key + KEY.cluster) !== 0) continue;
    const start = key + KEY.address;
    const address = addressFromBytes(keys.subarray(start, start + (keys[key + KEY.family] === 1 ? 4 : 16)));
    const cidr = `${formatAddress(address)}/${readU32(keys, key) - KEY.fixedBits}`;
    networks.set(cidr, { identity, ...(aggregate !== undefined && { aggregate }) });
  }
  return [...networks].map(([cidr, entry]) => ({ cidr, ...entry })).sort((a, b) => (a.cidr < b.cidr ? -1 : 1));
}
