// Keeping NodePorts to a scope: all of them by the proxy's own means, or some by a firewall rule.
import { interfacesIn, type Scope } from "../../policy/scope.ts";
import type { JudgedPort, RuleInput } from "../rule.ts";
import { nodePortsOf } from "../support/nodeport-scope.ts";
import { answeringExternally, strayArrivals } from "../support/reach.ts";
import { approvedReach, cautions } from "./cautions.ts";
import { closeForwards, openingsBeyond } from "./firewall.ts";
import { cautioned, type Fix, steps } from "./steps.ts";

/** How to make NodePorts answer only within `scope`. */
export function scopeNodePorts(scope: Scope, input: RuleInput): Fix {
  const { narrow, narrowByRule, isPlaneRead } = input.proxy;
  const approved = approvedBeyond(scope, input);
  if (narrowByRule && isPlaneRead) return narrowByRule(scope, approved, input);
  return narrow(scope, input).map((step, index) => (index === 0 ? cautioned(cautions([], approved), step) : step));
}

/** Whether narrowing every NodePort would close an approved one, or is not the operator's to do. */
export function isNarrowingLastResort(scope: Scope, input: RuleInput): boolean {
  return approvedBeyond(scope, input).length > 0 || input.proxy.isManaged?.(input.facts) === true;
}

export function needsArrivalRule(scope: Scope, { proxy }: RuleInput): boolean {
  return interfacesIn(scope).length > 0 && !proxy.choosesInterfaces;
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
