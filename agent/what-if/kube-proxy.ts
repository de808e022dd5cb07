// The node as it would be once kube-proxy had restarted with another mode or scope. Its iptables and nftables modes
// translate alike, so the chains that do that are kept. What is changed is where NodePorts answer, and the rules by
// which iptables mode alone lets packets past the node's own firewall.
import type { Facts } from "../../collectors/facts.ts";
import type { Family } from "../../lib/ip/address.ts";
import type { TableFacts } from "../../lib/ruleset/facts.ts";
import type { Json } from "../../lib/ruleset/nft/json.ts";
import type { NftRuleData } from "../../lib/ruleset/nft/schema.ts";
import type { Reachability } from "../exposure/reachability.ts";
import { variantOf } from "./variant.ts";

export type RuleMode = "iptables" | "nftables";

export interface ProxyChange {
  readonly from: RuleMode;
  readonly to: RuleMode;
  /** Undefined for a family in which every local address takes NodePorts. */
  readonly addresses: Readonly<Record<Family, readonly string[] | undefined>>;
  readonly servesLoopback: boolean;
  readonly healthCheckPorts: readonly number[];
}

type Rules = readonly NftRuleData[];

const MASQUERADE_MARK = 0x4000;
const LOOPBACK: Readonly<Record<Family, Json>> = { 4: { prefix: { addr: "127.0.0.0", len: 8 } }, 6: "::1" };
const match = (left: Json, right: Json, op = "=="): Json => ({ match: { op, left, right } });
const header = (protocol: string, field: string): Json => ({ payload: { protocol, field } });

/** Keeps a neighbour from the node's loopback addresses, once route_localnet is on. */
const LOCALNET_GUARD: TableFacts = {
  ...{ dialect: "nftables", family: "ip", name: "KUBE-FIREWALL", sets: [], objects: [] },
  chains: [
    {
      ...{ name: "KUBE-FIREWALL", hook: "input", prio: 0, type: "filter", policy: "accept" },
      rules: [
        { expr: [match({ ct: { key: "status" } }, "dnat", "in"), { accept: null }] },
        {
          expr: [
            match(header("ip", "daddr"), LOOPBACK[4]),
            match(header("ip", "saddr"), LOOPBACK[4], "!="),
            { drop: null },
          ],
        },
      ],
    },
  ],
};

function withChains(table: TableFacts, edits: Readonly<Record<string, (rules: Rules) => Rules>>): TableFacts {
  const chains = table.chains.map((chain) =>
    Object.hasOwn(edits, chain.name) ? { ...chain, rules: edits[chain.name]?.(chain.rules) ?? [] } : chain,
  );
  return { ...table, chains };
}

function withScope(table: TableFacts, { addresses, servesLoopback }: ProxyChange): TableFacts {
  const family = table.family === "ip" ? 4 : 6;
  const [destination, listed] = [header(table.family, "daddr"), addresses[family]];
  const isLocal = match({ fib: { result: "type", flags: ["daddr"] } }, "local");
  const butLoopback = servesLoopback && family === 4 ? [] : [match(destination, LOOPBACK[family], "!=")];
  const conditions = listed ? [match(destination, { set: listed })] : [isLocal, ...butLoopback];
  const rescope = (lookUp: Json) => (rules: Rules) => {
    const others = rules.filter(
      ({ expr }) => !/"(KUBE-NODEPORTS|@service-nodeports)"/.test(JSON.stringify(expr.at(-1))),
    );
    return [...others, { expr: [...conditions, lookUp] }];
  };
  if (table.name === "nat" && table.chains.some(({ name }) => name === "KUBE-NODEPORTS"))
    return withChains(table, { "KUBE-SERVICES": rescope({ jump: { target: "KUBE-NODEPORTS" } }) });
  const key = { concat: [{ meta: { key: "l4proto" } }, header("th", "dport")] };
  return table.name === "kube-proxy"
    ? withChains(table, { services: rescope({ vmap: { key, data: "@service-nodeports" } }) })
    : table;
}

/** kube-proxy takes the back end that has kubelet's chains. */
function withAccepts(tables: readonly TableFacts[], { healthCheckPorts }: ProxyChange): TableFacts[] {
  const filters = tables.filter(({ dialect, name }) => dialect !== "nftables" && name === "filter");
  const hinted = tables.find(
    ({ dialect, chains }) => dialect !== "nftables" && chains.some(({ name }) => name.startsWith("KUBE-")),
  );
  const dialect = (hinted ?? filters[0])?.dialect;
  const accepting = (conditions: readonly Json[]) => (rules: Rules) => [
    ...conditions.map((one) => ({ expr: [one, { accept: null }] })),
    ...rules,
  ];
  const edits = {
    FORWARD: accepting([match({ "&": [{ meta: { key: "mark" } }, MASQUERADE_MARK] }, MASQUERADE_MARK)]),
    INPUT: accepting(healthCheckPorts.map((port) => match(header("tcp", "dport"), port))),
  };
  return tables.map((table) =>
    filters.includes(table) && table.dialect === dialect ? withChains(table, edits) : table,
  );
}

function tablesAfter(tables: readonly TableFacts[], change: ProxyChange): TableFacts[] {
  const scoped = tables.map((table) => withScope(table, change));
  if (change.from === change.to) return scoped;
  if (change.to === "iptables") return withAccepts(scoped, change);
  const emptied = { "KUBE-FORWARD": () => [], "KUBE-NODEPORTS": () => [] };
  return scoped.map((table) => (table.name === "filter" ? withChains(table, emptied) : table));
}

export function withProxyChange(facts: Facts, change: ProxyChange): { facts: Facts; reachability: Reachability } {
  const { netfilter, network } = facts;
  // kube-proxy turns route_localnet on for that, and never off.
  const { servesLoopback } = change;
  const changed = {
    ...facts,
    netfilter: netfilter && {
      ...netfilter,
      tables: [...tablesAfter(netfilter.tables, change), ...(servesLoopback ? [LOCALNET_GUARD] : [])],
    },
    network:
      network && servesLoopback
        ? { ...network, interfaces: network.interfaces.map((link) => ({ ...link, routeLocalnet: true })) }
        : network,
  };
  const walked = variantOf(changed).walk();
  const scope = walked.proxy.scope && { ...walked.proxy.scope, mode: change.to };
  return { facts: changed, reachability: { ...walked, proxy: { ...walked.proxy, scope } } };
}
