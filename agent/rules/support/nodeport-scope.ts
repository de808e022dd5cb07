import { KUBE_PROXY } from "../../../collectors/data-planes/index.ts";
import { compareAddresses, type Family } from "../../../lib/ip/address.ts";
import { parseScopeTerm, type Scope } from "../../policy/scope.ts";
import type { NodePortSummary, Reach } from "../../report/model.ts";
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
  const served = input.proxy.skipsLoopback && input.proxy.isPlaneRead ? answeringExternally(port) : answering(port);
  return [...served.filter((reach) => !isInScope(scope, reach, input)), ...strayArrivals(port, [scope], input.scopes)];
}

function isInScope(scope: Scope, reach: Reach, { facts, nodePorts, policy, proxy, scopes }: RuleInput): boolean {
  // kube-proxy's `primary` is the Node's InternalIP. Without the Node, its own rules show which address that is.
  const isProxysPrimary = scope === nodePorts.expected && !policy.nodePortScope && scope.includes("primary");
  if (isProxysPrimary && facts.kubernetes?.node === undefined && proxy.scope?.wildcardFamilies.length === 0) {
    return proxy.scope.addresses.includes(reach.address);
  }
  return scopes.covers(scope, reach);
}

/** The family that nodeport-family-unscoped speaks for, unless the policy has silenced it. */
export function familySpokenFor(input: RuleInput): Family | undefined {
  if (input.policy.rules["nodeport-family-unscoped"] === "disabled") return undefined;
  return input.proxy.openFamily?.(input)?.family;
}

/** Intended against actual: the scope that is expected, the one that the proxy is given, and the kernel's. */
export function summariseNodePorts({
  facts,
  policy,
  proxy,
}: Pick<RuleInput, "facts" | "policy" | "proxy">): NodePortSummary {
  const { read, from, always } = proxy.setting;
  const configured = read(facts);
  const terms = configured?.flatMap((term) => parseScopeTerm(term) ?? []) ?? [];
  const expected = policy.nodePortScope ?? (terms.length > 0 ? { scope: [...terms, ...always], from } : undefined);
  const mode = proxy.scope?.mode ?? (proxy.name === KUBE_PROXY ? facts.kubernetes?.kubeProxy?.mode : proxy.name);
  const inner = (facts.network?.interfaces ?? [])
    .filter(({ zone }) => zone === "container")
    .flatMap(({ addresses }) => addresses.map(({ address }) => address));
  return {
    ...(mode !== undefined && { mode }),
    ...(expected && { expected: expected.scope, expectedFrom: expected.from }),
    ...(configured && { configured }),
    observed: proxy.scope?.addresses.filter((address) => !inner.includes(address)).sort(compareAddresses) ?? [],
  };
}
