import type { Rule } from "../rule.ts";

export const kubeProxyDrift: Rule = {
  name: "kube-proxy-drift",
  severity: "warning",
  summary: "The kernel's scope is not the one that kube-proxy's settings give.",
  check: (input) => input.proxy.drift?.(input) ?? [],
};
