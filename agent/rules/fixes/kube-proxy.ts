import type { DataPlane } from "../../../collectors/kubernetes/facts.ts";
import { ALL_WORDS_SINCE, firstVersionTaking, PRIMARY_SINCE } from "../../../collectors/kubernetes/proxy-version.ts";
import { FAMILIES, type Family, familyOf } from "../../../lib/ip/address.ts";
import { type AddressSet, includesAddress, toCidrs } from "../../../lib/ip/cidr.ts";
import { isSubset, overlaps, subtract } from "../../../lib/ip/ranges.ts";
import { LINK_LOCAL, LOOPBACK } from "../../../lib/ip/well-known.ts";
import { cidrsOf } from "../../policy/resolve-scope.ts";
import { INTERFACE_PREFIX, interfacesIn, type Scope } from "../../policy/scope.ts";
import type { Step } from "../../report/steps.ts";
import type { JudgedPort, RuleInput } from "../rule.ts";
import { nodePortsOf } from "../support/nodeport-scope.ts";
import { answeringExternally, strayArrivals } from "../support/reach.ts";
import { approvedReach, cautions } from "./cautions.ts";
import { isCiliumNode, scopeCiliumNodePorts } from "./cilium.ts";
import { closeForwards, openingsBeyond } from "./firewall.ts";
import { scopeOvnNodePorts } from "./ovn.ts";
import { type ProxyHome, proxyHome } from "./proxy-home.ts";
import { type Fix, prefixed, restart, setting, steps } from "./steps.ts";
import { plain } from "./text.ts";

/** kube-proxy opens a family that is left out, so each needs a network, even one on which it will never answer. */
export const CLOSED: Readonly<Record<Family, string>> = { 4: "192.0.2.0/32", 6: "::1/128" };
const BOTH_FAMILIES = " Name both IP families: one that is left out stays wide open.";

const PROXY_WORDS: ReadonlyMap<string, string> = new Map([
  ["primary", "primary"],
  ["loopback", "localhost"],
  ["any", "all"],
]);

const DATA_PLANE_FIXES: Readonly<Record<DataPlane, (networks: AddressSet, input: RuleInput) => Fix>> = {
  cilium: scopeCiliumNodePorts,
  calico: () => [
    setting(
      "Calico's eBPF data plane serves NodePorts here, and ignores kube-proxy's settings. Limit them with a GlobalNetworkPolicy that has preDNAT and applyOnForward set, on this node's HostEndpoint.",
    ),
  ],
  ovn: () => [
    setting(
      "OVN serves NodePorts here, and has no setting for their addresses. Limit them at the network's own firewall, or give the Service the type ClusterIP.",
    ),
  ],
};

/** How to make NodePorts answer only within `scope`. */
export function scopeNodePorts(scope: Scope, input: RuleInput): Fix {
  const approved = approvedBeyond(scope, input);
  if (input.proxy?.mode === "ovn") return scopeOvnNodePorts(input.scopes.networks(scope), approved, input);
  const warning = cautions([], approved);
  return narrowing(scope, input).map((step, index) => (index === 0 ? prefixed(warning, step) : step));
}

/** Whether narrowing every NodePort would close an approved one, or is not the operator's to do. */
export function isNarrowingLastResort(scope: Scope, input: RuleInput): boolean {
  return approvedBeyond(scope, input).length > 0 || proxyHome(input.facts).managedBy !== undefined;
}

/** A proxy chooses addresses, and serves them on every interface. Cilium alone has a setting for interfaces. */
export function needsArrivalRule(scope: Scope, input: RuleInput): boolean {
  return interfacesIn(scope).length > 0 && !isCiliumNode(input);
}

/** As `scopeNodePorts`. Where that is a last resort, or cannot keep the scope, a rule for `ports` alone comes first. */
export function scopeSomeNodePorts(ports: readonly JudgedPort[], scope: Scope, input: RuleInput): Fix {
  if (!isNarrowingLastResort(scope, input) && !needsArrivalRule(scope, input)) return scopeNodePorts(scope, input);
  const openings = ports.flatMap((port) => {
    const beyond = answeringExternally(port).filter((reach) => !input.scopes.covers(scope, reach));
    const strays = [...beyond, ...strayArrivals(port, [scope], input.scopes)];
    return port.approvals.exception === undefined ? openingsBeyond(port, strays, scope, input) : [];
  });
  return steps(
    openings.length > 0 && closeForwards("Close these ports alone, before their DNAT:", openings, input),
    scopeNodePorts(scope, input),
  );
}

/** The NodePorts that the policy allows on an address outside `scope`. */
function approvedBeyond(scope: Scope, input: RuleInput): JudgedPort[] {
  return nodePortsOf(input).filter((port) =>
    approvedReach(port, input).some((reach) => !input.scopes.covers(scope, reach)),
  );
}

function narrowing(scope: Scope, input: RuleInput): Fix {
  const networks = input.scopes.networks(scope);
  const dataPlane =
    input.proxy === undefined || input.proxy.mode === "cilium" ? input.facts.kubernetes?.dataPlane : undefined;
  if (dataPlane !== undefined) return DATA_PLANE_FIXES[dataPlane](networks, input);
  const home = proxyHome(input.facts);
  const terms = termsFor(scope, input);
  const why = terms.includes("primary") || !/[.:]/.test(terms.join()) ? "" : BOTH_FAMILIES;
  return steps(
    home.edit(terms, why),
    home.managedBy === undefined && modeCaveat(networks, home, input),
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
  const inUse = proxy?.addresses.filter((address) => !includesAddress(LINK_LOCAL, address) && address !== "::1");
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
  const scoped = (proxy?.addresses ?? []).filter((address) => familyOf(address) === named);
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
