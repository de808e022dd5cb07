import { FAMILIES, type Family, familyOf } from "../../../lib/ip/address.ts";
import type { Scope } from "../../policy/scope.ts";
import type { Reach } from "../../report/model.ts";
import type { JudgedPort, RuleInput } from "../rule.ts";
import { answering, answeringExternally, hasWayIn, strayArrivals, waysIn } from "./reach.ts";

export function nodePortsOf({ ports }: RuleInput): JudgedPort[] {
  return ports.filter(({ kind }) => kind === "nodeport");
}

/** A Service's exception, else what is expected of the whole node. */
export function expectedScope(port: JudgedPort, { nodePorts }: RuleInput): Scope | undefined {
  return port.approvals.exception?.scope ?? nodePorts.expected;
}

/** Where a NodePort answers and should not. With no scope, or with approval withheld, that is every external address. */
export function beyondScope(port: JudgedPort, input: RuleInput): Reach[] {
  const scope = expectedScope(port, input);
  if (port.approvals.withheld && hasWayIn(port)) return waysIn(port);
  if (scope === undefined) return answeringExternally(port);
  // OVN serves no NodePort on loopback. What answers there is the socket with which ovnkube holds the number.
  const served = input.proxy?.mode === "ovn" ? answeringExternally(port) : answering(port);
  return [...served.filter((reach) => !isInScope(scope, reach, input)), ...strayArrivals(port, [scope], input.scopes)];
}

function isInScope(scope: Scope, reach: Reach, { facts, nodePorts, proxy, scopes }: RuleInput): boolean {
  // kube-proxy's `primary` is the Node's InternalIP. Without the Node, its own rules show which address that is.
  const isProxysPrimary =
    scope === nodePorts.expected && nodePorts.expectedFrom === "kube-proxy" && scope.includes("primary");
  if (isProxysPrimary && facts.kubernetes?.node === undefined && proxy?.wildcardFamilies.length === 0) {
    return proxy.addresses.includes(reach.address);
  }
  return scopes.covers(scope, reach);
}

/** The family that kube-proxy's scope leaves out, and so leaves wide open, while it names the other. */
export function unscopedFamily({ proxy, nodePorts }: RuleInput): Family | undefined {
  // Cilium closes a family that its scope leaves out.
  if (proxy === undefined || proxy.mode === "cilium") return undefined;
  const configured = nodePorts.configured ?? [];
  return FAMILIES.find((family) => {
    const other = family === 4 ? 6 : 4;
    const namesOnlyOther =
      configured.length > 0 && configured.every((term) => /[.:]/.test(term) && familyOf(term) === other);
    if (!proxy.wildcardFamilies.includes(family)) return false;
    // IPVS lists addresses, so a scope that happens to hold them all looks like none. The settings tell them apart.
    if (proxy.mode === "ipvs" && nodePorts.configured !== undefined) return namesOnlyOther;
    if (!proxy.wildcardFamilies.includes(other)) return proxy.families.includes(other) || namesOnlyOther;
    // Both are wildcards. Unless the scope asks for that, it has not taken effect at all, which is drift.
    return namesOnlyOther && configured.some((term) => term.endsWith("/0"));
  });
}
