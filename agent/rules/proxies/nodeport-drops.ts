// A scope for NodePorts as drops, for a proxy that has no setting for it.
import { toCidrs } from "../../../lib/ip/cidr.ts";
import type { Protocol } from "../../../lib/ip/protocol.ts";
import { type Ranges, rangesOf, span, subtract, union } from "../../../lib/ip/ranges.ts";
import type { PortRange } from "../../policy/policy.ts";
import { NODEPORT_RANGE } from "../../policy/profiles/profile.ts";
import type { Scope } from "../../policy/scope.ts";
import type { Drop } from "../fixes/drops.ts";
import { familiesOf } from "../fixes/firewall.ts";
import type { JudgedPort, RuleInput } from "../rule.ts";
import { nodePortsOf } from "../support/nodeport-scope.ts";

function numbersOf(ports: readonly JudgedPort[], protocol: Protocol): Ranges {
  const alike = ports.filter((port) => port.protocol === protocol);
  return rangesOf(alike.map(({ port, portEnd = port }) => [BigInt(port), BigInt(portEnd)]));
}

/** It takes the whole range, for NodePorts that come later, but leaves out `approved` and what is no NodePort. */
export function dropsBeyondScope(
  scope: Scope,
  approved: readonly JudgedPort[],
  input: RuleInput,
): { drops: Drop[]; narrowed: JudgedPort[] } {
  const networks = input.scopes.networks(scope);
  const nodePorts = nodePortsOf(input);
  const others = input.ports.filter(({ kind, ephemeral }) => kind !== "nodeport" && !ephemeral);
  const range = span(BigInt(NODEPORT_RANGE[0]), BigInt(NODEPORT_RANGE[1]));
  const protocols = new Set<Protocol>(["tcp", "udp", ...nodePorts.map(({ protocol }) => protocol)]);
  const drops = [...protocols].flatMap((protocol) => {
    const taken = union(subtract(range, numbersOf(others, protocol)), numbersOf(nodePorts, protocol));
    const ports = subtract(taken, numbersOf(approved, protocol)).map(
      ([low, high]): PortRange => [Number(low), Number(high)],
    );
    return familiesOf(input).map(
      (family): Drop => ({
        point: "before_nat",
        family,
        sparedDestinations: toCidrs(family, networks[family]),
        to: { protocol, ports },
      }),
    );
  });
  return { drops, narrowed: nodePorts.filter((port) => !approved.includes(port)) };
}
