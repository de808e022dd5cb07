// What kube-proxy's rules say of themselves, in its iptables, nftables and IPVS modes.
import { FAMILIES, type Family } from "../../lib/ip/address.ts";
import type { AddressSet } from "../../lib/ip/cidr.ts";
import { PROTOCOL_NUMBERS, PROTOCOLS } from "../../lib/ip/protocol.ts";
import { NOTHING, type Range, type Ranges, rangesOf, soleMember } from "../../lib/ip/ranges.ts";
import { elementsOf } from "../../lib/ruleset/iptables/ipset.ts";
import type { Chain, Decision, Element, FilterRule, Ruleset, Table } from "../../lib/ruleset/model.ts";
import { Unsupported } from "../../lib/ruleset/values.ts";
import type { Owner } from "../report/model.ts";
import { limitOf } from "../walk/chain-index.ts";
import type { RulePath } from "../walk/flow.ts";
import type { Claim, DeclaredNodePort, PlaneBuilder } from "./plane.ts";

const NFT_TABLE = "kube-proxy";

/** From a comment, `default/web:http …`, or an nftables chain, `external-X546UWPH-default/web/tcp/http`. */
function serviceNamed(text: string | undefined): Owner {
  const [, namespace, service] = /^(?:[a-z]+-[A-Z2-7]{8}-)?([a-z\d-]+)\/([a-z\d-]+)/.exec(text ?? "") ?? [];
  return namespace === undefined ? {} : { namespace, service };
}

function chainOf(element: Element<unknown> | undefined): string | undefined {
  const decision = element?.value as Decision | undefined;
  return decision !== undefined && "chain" in decision ? decision.chain : undefined;
}

function serviceOfElement(element: Element<unknown> | undefined): Owner {
  return serviceNamed(element?.comment ?? chainOf(element));
}

export function isKubeProxyChain({ table, name }: Chain): boolean {
  return table.name === NFT_TABLE || name.startsWith("KUBE-");
}

function claimRule({ chain, rule, map, element }: RulePath): Claim | "cluster" | undefined {
  if (chain.table.name === NFT_TABLE) {
    if (map === "service-nodeports") return { kind: "nodeport", owner: serviceOfElement(element) };
    if (map !== "service-ips") return undefined;
    return chainOf(element)?.startsWith("external-")
      ? { kind: "service", owner: serviceOfElement(element) }
      : "cluster";
  }
  if (chain.name === "KUBE-NODEPORTS") return { kind: "nodeport", owner: serviceNamed(rule?.comment) };
  if (chain.name !== "KUBE-SERVICES" || rule?.comment === undefined) return undefined;
  if (/ (external|loadbalancer) IP$/.test(rule.comment)) return { kind: "service", owner: serviceNamed(rule.comment) };
  return rule.comment.endsWith(" cluster IP") ? "cluster" : undefined;
}

function tablesOf({ tables }: Ruleset, family: Family): Table[] {
  return tables.filter((table) => table.family === (family === 4 ? "ip" : "ip6"));
}

function rulesIn(ruleset: Ruleset, family: Family, table: string, chain: string): FilterRule[] {
  return tablesOf(ruleset, family).flatMap((candidate) =>
    candidate.name === table ? (candidate.chains.get(chain)?.rules ?? []) : [],
  );
}

function mapElements(rules: readonly FilterRule[], map: string): readonly Element<Decision>[] {
  const actions = rules.flatMap((rule) => rule.clauses).map(({ action }) => action);
  return actions.flatMap((action) =>
    action.kind === "verdictMap" && action.lookup.name === map ? action.lookup.elements : [],
  );
}

/** The keys of the entries of the ipsets that IPVS mode keeps, whose IPv6 twins have a 6 in their names. */
function ipsetKeys({ ipsets }: Ruleset, family: Family, name: string): (readonly Ranges[])[] {
  const set = ipsets.get(family === 4 ? name : name.replace("KUBE-", "KUBE-6-"));
  try {
    return set === undefined ? [] : elementsOf(set).map(({ keys }) => keys);
  } catch (error) {
    if (error instanceof Unsupported) return [];
    throw error;
  }
}

/** Every NodePort that a rule names, whether or not it answers. */
function declaredNodePorts(ruleset: Ruleset): DeclaredNodePort[] {
  const declared: DeclaredNodePort[] = [];
  for (const family of FAMILIES) {
    const declare = (protocols: Ranges | undefined, ports: Ranges | undefined, owner: Owner): void => {
      const protocol = PROTOCOLS.find((name) => BigInt(PROTOCOL_NUMBERS[name]) === soleMember(protocols ?? NOTHING));
      const port = soleMember(ports ?? NOTHING);
      if (protocol !== undefined && port !== undefined) declared.push({ family, protocol, port: Number(port), owner });
    };
    const withoutEndpoints = rulesIn(ruleset, family, "filter", "KUBE-EXTERNAL-SERVICES").filter(
      (rule) => limitOf(rule, "destination") === undefined,
    );
    for (const rule of [...rulesIn(ruleset, family, "nat", "KUBE-NODEPORTS"), ...withoutEndpoints]) {
      declare(limitOf(rule, "protocol"), limitOf(rule, "destinationPort"), serviceNamed(rule.comment));
    }
    const elements = [
      ...mapElements(rulesIn(ruleset, family, NFT_TABLE, "services"), "service-nodeports"),
      ...mapElements(rulesIn(ruleset, family, NFT_TABLE, "nodeport-endpoints-check"), "no-endpoint-nodeports"),
    ];
    for (const element of elements) declare(element.keys[0], element.keys[1], serviceOfElement(element));
    if (rulesIn(ruleset, family, "nat", "KUBE-NODE-PORT").length === 0) continue;
    for (const protocol of PROTOCOLS) {
      const name = `KUBE-NODE-PORT-${protocol === "sctp" ? "SCTP-HASH" : protocol.toUpperCase()}`;
      const number = BigInt(PROTOCOL_NUMBERS[protocol]);
      for (const keys of ipsetKeys(ruleset, family, name)) declare([[number, number]], keys.at(-1), {});
    }
  }
  return declared;
}

function collect(rangesIn: (family: Family) => (Ranges | undefined)[]): AddressSet {
  const of = (family: Family): Ranges => rangesOf(rangesIn(family).flatMap((ranges): readonly Range[] => ranges ?? []));
  return { 4: of(4), 6: of(6) };
}

function clusterAddressesIn(ruleset: Ruleset): AddressSet {
  return collect((family) => [
    ...rulesIn(ruleset, family, "nat", "KUBE-SERVICES").map((rule) =>
      rule.comment?.endsWith(" cluster IP") ? limitOf(rule, "destination") : undefined,
    ),
    ...mapElements(rulesIn(ruleset, family, NFT_TABLE, "services"), "service-ips").map((element) =>
      chainOf(element)?.startsWith("external-") ? undefined : element.keys[0],
    ),
    ...ipsetKeys(ruleset, family, "KUBE-CLUSTER-IP").map((keys) => keys[0]),
  ]);
}

/** IPVS mode's external and load-balancer addresses: sets of address, protocol and port. */
export function ipvsServiceKeys(ruleset: Ruleset, family: Family): (readonly Ranges[])[] {
  return ["KUBE-EXTERNAL-IP", "KUBE-EXTERNAL-IP-LOCAL", "KUBE-LOAD-BALANCER"].flatMap((name) =>
    ipsetKeys(ruleset, family, name),
  );
}

const POD_TRAFFIC = /^(pod traffic for|short-circuit pod traffic|Redirect pods trying)/;

/** The cluster's pod network, from the rules that give pods a short cut. */
function podNetworksIn(ruleset: Ruleset): AddressSet {
  return collect((family) => {
    const chains = tablesOf(ruleset, family)
      .flatMap((table) => [...table.chains.values()])
      .filter(isKubeProxyChain);
    return chains
      .flatMap(({ rules }) => rules.filter(({ comment }) => comment !== undefined && POD_TRAFFIC.test(comment)))
      .map((rule) => limitOf(rule, "source"));
  });
}

/** The rules whose conditions are kube-proxy's NodePort scope, in the mode that has any for this family. */
export function scopeRules(
  ruleset: Ruleset,
  family: Family,
): { mode: "iptables" | "nftables"; rules: FilterRule[] } | undefined {
  const native = rulesIn(ruleset, family, NFT_TABLE, "services");
  if (native.length > 0) {
    const looksUpNodePorts = ({ clauses }: FilterRule): boolean =>
      clauses.some(({ action }) => action.kind === "verdictMap" && action.lookup.name === "service-nodeports");
    return { mode: "nftables", rules: native.filter(looksUpNodePorts) };
  }
  if (!tablesOf(ruleset, family).some((table) => table.name === "nat" && table.chains.has("KUBE-NODEPORTS")))
    return undefined;
  const jumpsToNodePorts = ({ clauses }: FilterRule): boolean =>
    clauses.some(({ action }) => action.kind === "jump" && action.chain === "KUBE-NODEPORTS");
  return { mode: "iptables", rules: rulesIn(ruleset, family, "nat", "KUBE-SERVICES").filter(jumpsToNodePorts) };
}

/** It has no stages: its rules are netfilter's, and are walked as any others. */
export const kubeProxyPlane: PlaneBuilder = (_facts, ruleset) => ({
  stages: { size: 0 },
  claimRule,
  nodePorts: declaredNodePorts(ruleset),
  clusterAddresses: clusterAddressesIn(ruleset),
  podNetworks: podNetworksIn(ruleset),
});
