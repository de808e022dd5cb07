// A suggested firewall rule as data, so that its effect can be worked out before anyone runs it.
import type { Facts } from "../../../collectors/facts.ts";
import type { Family } from "../../../lib/ip/address.ts";
import type { Protocol } from "../../../lib/ip/protocol.ts";
import type { PortRange } from "../../policy/policy.ts";

/** Where a rule is put. A forward never meets `input`; `before_nat` is after conntrack, and `raw` before it. */
export const DROP_POINTS = {
  input: { hook: "input", priority: -1 },
  before_nat: { hook: "prerouting", priority: -150 },
  raw: { hook: "prerouting", priority: -300 },
} as const;

/** Drops new connections that come from another machine or a container. A field that is left out matches everything. */
export interface Drop {
  readonly point: keyof typeof DROP_POINTS;
  readonly to?: { readonly protocol: Protocol; readonly ports: readonly PortRange[] };
  readonly family: Family;
  /** The interface that packets arrive by. */
  readonly arrival?: string;
  /** This and the next two hold addresses or CIDRs. */
  readonly destinations?: readonly string[];
  /** In place of `destinations`: every address that the node has or gets, but for these. */
  readonly sparedDestinations?: readonly string[];
  readonly sparedSources?: readonly string[];
  /** In place of `point`: this device's ingress hook, before a switch takes the packet. Any destination counts there. */
  readonly uplink?: string;
}

const TABLE = { family: "inet", table: "portscope_preview" };
const UPLINK_TABLE = { ...TABLE, family: "netdev" };

/** The drops as nft would list them in JSON. */
export function previewOf(drops: readonly Drop[]): string {
  const uplinks = [...new Set(drops.flatMap(({ uplink }) => uplink ?? []))];
  const filter = { type: "filter", policy: "accept" };
  const nftables = [
    ...[TABLE, UPLINK_TABLE].map(({ family, table }) => ({ table: { family, name: table } })),
    ...Object.entries(DROP_POINTS).map(([name, { hook, priority }]) => ({
      chain: { ...TABLE, ...filter, name, hook, prio: priority },
    })),
    ...uplinks.map((dev) => ({ chain: { ...UPLINK_TABLE, ...filter, name: dev, hook: "ingress", prio: 0, dev } })),
    ...drops.map((drop) => ({
      rule: {
        ...(drop.uplink === undefined ? TABLE : UPLINK_TABLE),
        chain: drop.uplink ?? drop.point,
        expr: [...matchesOf(drop), { drop: null }],
      },
    })),
  ];
  return JSON.stringify({ nftables });
}

/** The facts as they would be with these rules in place. Any audit can then walk them. */
export function withDrops(facts: Facts, drops: readonly Drop[]): Facts {
  const dumps = facts.netfilter ?? { iptables: [], nftables: [], ipsets: "" };
  return { ...facts, netfilter: { ...dumps, nftables: [...dumps.nftables, previewOf(drops)] } };
}

function matchesOf(drop: Drop): object[] {
  const { to, family, arrival, destinations, sparedDestinations, sparedSources, uplink } = drop;
  const match = (left: object, op: string, right: unknown): object => ({ match: { op, left, right } });
  const header = (field: string): object => ({ payload: { protocol: family === 6 ? "ip6" : "ip", field } });
  const ports = to?.ports.map((range) => ({ range }));
  return [
    match({ meta: { key: "iifname" } }, arrival === undefined ? "!=" : "==", arrival ?? "lo"),
    match({ meta: { key: "protocol" } }, "==", family === 6 ? "ip6" : "ip"),
    ...(sparedDestinations && uplink === undefined
      ? [match({ fib: { result: "type", flags: ["daddr"] } }, "==", "local")]
      : []),
    ...(sparedDestinations?.length ? [match(header("daddr"), "!=", networkSet(sparedDestinations))] : []),
    ...(destinations ? [match(header("daddr"), "==", networkSet(destinations))] : []),
    ...(sparedSources?.length ? [match(header("saddr"), "!=", networkSet(sparedSources))] : []),
    ...(to ? [match({ payload: { protocol: to.protocol, field: "dport" } }, "==", { set: ports })] : []),
  ];
}

function networkSet(networks: readonly string[]): object {
  const elements = networks.map((network) => network.split("/"));
  return { set: elements.map(([addr, len]) => (len === undefined ? addr : { prefix: { addr, len: Number(len) } })) };
}
