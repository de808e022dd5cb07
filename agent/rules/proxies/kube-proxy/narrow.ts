import { ALL_WORDS_SINCE, firstVersionTaking, PRIMARY_SINCE } from "../../../../collectors/kubernetes/proxy-version.ts";
import { FAMILIES, type Family, familyOf } from "../../../../lib/ip/address.ts";
import { type AddressSet, includesAddress, toCidrs } from "../../../../lib/ip/cidr.ts";
import { isSubset, overlaps, subtract } from "../../../../lib/ip/ranges.ts";
import { LINK_LOCAL, LOOPBACK } from "../../../../lib/ip/well-known.ts";
import { cidrsOf } from "../../../policy/resolve-scope.ts";
import { INTERFACE_PREFIX, type Scope } from "../../../policy/scope.ts";
import type { Step } from "../../../report/steps.ts";
import { type Fix, restart, setting, steps } from "../../fixes/steps.ts";
import { plain } from "../../fixes/text.ts";
import type { RuleInput } from "../../rule.ts";
import { type ProxyHome, proxyHome } from "./home.ts";

/** kube-proxy opens a family that is left out, so each needs a network, even one on which it will never answer. */
export const CLOSED: Readonly<Record<Family, string>> = { 4: "192.0.2.0/32", 6: "::1/128" };
const BOTH_FAMILIES = " Name both IP families: one that is left out stays wide open.";

const PROXY_WORDS: ReadonlyMap<string, string> = new Map([
  ["primary", "primary"],
  ["loopback", "localhost"],
  ["any", "all"],
]);

export function narrow(scope: Scope, input: RuleInput): Fix {
  const home = proxyHome(input.facts);
  const terms = termsFor(scope, input);
  const why = terms.includes("primary") || !/[.:]/.test(terms.join()) ? "" : BOTH_FAMILIES;
  return steps(
    home.edit(terms, why),
    home.managedBy === undefined && modeCaveat(input.scopes.networks(scope), home, input),
    home.apply !== undefined && restart("Then restart it, since it reads its settings only as it starts:", home.apply),
  );
}

/** kube-proxy's own words where its version takes them, since they fit every node; else CIDRs, which any version takes. */
function termsFor(scope: Scope, input: RuleInput): string[] {
  const { facts, nodePorts, scopes } = input;
  // An unknown version is most likely 1.31 or later if it is in nftables mode.
  const minor = facts.kubernetes?.proxyVersion ?? (nodePorts.mode === "nftables" ? PRIMARY_SINCE : 0);
  const words = scope.flatMap((term) => PROXY_WORDS.get(term) ?? []);
  const rest = scopes.networks(scope.filter((term) => !PROXY_WORDS.has(term)));
  const terms = [...words, ...cidrsOf(rest)];
  const leavesFamilyOpen = words.every((word) => word === "primary") && !primaryNamesEachFamily(input);
  return words.length > 0 && firstVersionTaking(terms) <= minor && !leavesFamilyOpen
    ? terms
    : bothFamilies(scopes.networks(scope));
}

/** `primary` says nothing of a family in which the Node has no address. */
function primaryNamesEachFamily({ facts, nodePorts, proxy }: RuleInput): boolean {
  const named = facts.kubernetes?.node?.internalAddresses.map(familyOf);
  if (named === undefined) return nodePorts.mode === "nftables";
  const inUse = proxy.scope?.addresses.filter((address) => !includesAddress(LINK_LOCAL, address) && address !== "::1");
  return (inUse ?? []).every((address) => named.includes(familyOf(address)));
}

function bothFamilies(networks: AddressSet): string[] {
  return FAMILIES.flatMap((family) =>
    networks[family].length > 0 ? toCidrs(family, networks[family]) : CLOSED[family],
  );
}

function modeCaveat(networks: AddressSet, home: ProxyHome, { nodePorts, facts }: RuleInput): Step | undefined {
  const { mode = "iptables" } = nodePorts;
  if (!overlaps(networks[4], LOOPBACK[4])) return undefined;
  const isLoopbackOnly = FAMILIES.every((family) => isSubset(networks[family], LOOPBACK[family]));
  if (mode === "iptables") {
    return setting(
      "In iptables mode a neighbour on the link can still route to 127.0.0.1; loopback-reachable then gives the rule that stops it.",
    );
  }
  const outcome = isLoopbackOnly ? "closes them altogether" : "does not open them on 127.0.0.1";
  if (mode === "nftables" && (facts.kubernetes?.proxyVersion ?? 0) >= ALL_WORDS_SINCE) {
    return setting(
      `In nftables mode this ${outcome}, unless kube-proxy's feature gate KubeProxyNFTablesLocalhostNodePorts (alpha in 1.37, TCP only) is on.`,
    );
  }
  return setting(
    `In ${plain(mode)} mode NodePorts never answer on loopback, so this ${outcome}. To have them there, also set:`,
    [home.iptablesMode],
  );
}

/** The scope that the kernel shows in one family, with its counterpart in the other: the same interfaces' networks. */
export function scopeInBothFamilies(open: Family, { facts, nodePorts, proxy, scopes }: RuleInput): Scope {
  const named = open === 4 ? 6 : 4;
  const scoped = (proxy.scope?.addresses ?? []).filter((address) => familyOf(address) === named);
  const configured = nodePorts.configured?.filter((term) => /[.:]/.test(term) && familyOf(term) === named) ?? [];
  const interfaces = (facts.network?.interfaces ?? []).filter(({ addresses }) =>
    addresses.some(({ address }) => scoped.includes(address)),
  );
  const { [open]: counterpart, [named]: observed } = scopes.networks(
    interfaces.map(({ name }) => INTERFACE_PREFIX + name),
  );
  return [
    ...(configured.length > 0 ? configured : toCidrs(named, observed)),
    ...toCidrs(open, subtract(counterpart, LINK_LOCAL[open])),
  ];
}
