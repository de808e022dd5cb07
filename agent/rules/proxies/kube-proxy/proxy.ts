import { KUBE_PROXY } from "../../../../collectors/data-planes/index.ts";
import { FAMILIES, type Family, familyOf } from "../../../../lib/ip/address.ts";
import type { RuleInput } from "../../rule.ts";
import type { ServiceProxy } from "../proxy.ts";
import { drift } from "./drift.ts";
import { proxyHome } from "./home.ts";
import { intendedScope, shownFamilies } from "./intended-scope.ts";
import { narrow, scopeInBothFamilies } from "./narrow.ts";

function isLeftOpen(family: Family, { proxy: { scope }, nodePorts: { configured } }: RuleInput): boolean {
  if (!scope?.wildcardFamilies.includes(family)) return false;
  const other = family === 4 ? 6 : 4;
  const namesOnlyOther =
    !!configured?.length && configured.every((term) => /[.:]/.test(term) && familyOf(term) === other);
  // IPVS lists addresses, so a scope that happens to hold them all looks like none. The settings tell them apart.
  if (scope.mode === "ipvs" && configured !== undefined) return namesOnlyOther;
  if (!scope.wildcardFamilies.includes(other)) return scope.families.includes(other) || namesOnlyOther;
  // Both are wildcards. Unless the scope asks for that, it has not taken effect at all, which is drift.
  return namesOnlyOther && configured.some((term) => term.endsWith("/0"));
}

export const kubeProxy: ServiceProxy = {
  name: KUBE_PROXY,
  firewallCloses: "all",
  setting: {
    from: KUBE_PROXY,
    title: "kube-proxy's nodePortAddresses",
    always: [],
    read: ({ kubernetes }) => kubernetes?.kubeProxy?.nodePortAddresses,
  },
  unshownScope(family, observed, { kubernetes: { kubeProxy: settings, node } = {} }) {
    if (observed.mode !== "ipvs" || shownFamilies(observed).includes(family)) return undefined;
    return (settings && intendedScope(settings, observed, node)) ?? {};
  },
  openFamily(input) {
    const family = FAMILIES.find((one) => isLeftOpen(one, input));
    const certain = input.proxy.scope?.mode !== "ipvs" || input.nodePorts.configured !== undefined;
    return family && { family, certain, inBoth: () => scopeInBothFamilies(family, input) };
  },
  drift,
  narrow,
  isManaged: (facts) => proxyHome(facts).managedBy !== undefined,
  closingOne: (byInterface) =>
    byInterface
      ? "kube-proxy serves an address on every interface, so only a firewall rule keeps this scope. Close this port before its DNAT:"
      : "nodePortAddresses is one setting for every Service, so close this port alone, before its DNAT:",
  remedies: {
    nodeport: "narrow kube-proxy's nodePortAddresses",
    loopback: "set iptables.localhostNodePorts to false in kube-proxy's configuration",
  },
};
