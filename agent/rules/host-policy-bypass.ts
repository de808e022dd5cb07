import type { Rule } from "./rule.ts";

export const hostPolicyBypass: Rule = {
  name: "host-policy-bypass",
  severity: "warning",
  summary: "Ports answer where the data plane's host policy does not reach them.",
  check: (input) => input.proxy.policyBypasses?.(input) ?? [],
};
