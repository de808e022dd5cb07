// What is meant to be used, and has no packets to compare now: a range that the node's own firewall opens, such as
// passive FTP's, and a socket that waits for a floating address.
import { parseAddress } from "../../lib/ip/address.ts";
import { PROTOCOLS, type Protocol } from "../../lib/ip/protocol.ts";
import { overlaps, type Ranges, rangesOf, subtract } from "../../lib/ip/ranges.ts";
import type { Reachability } from "../exposure/reachability.ts";
import { portName } from "../report/describe.ts";
import { idlePorts } from "../rules/firewall-hole.ts";
import { plain } from "../rules/fixes/text.ts";
import type { RuleInput } from "../rules/rule.ts";
import { ownerPhrase } from "../rules/support/naming.ts";
import { type PermitFinder, permitsAt } from "../rules/support/permits.ts";
import { awaitedAddresses } from "../rules/support/standby.ts";
import { compareWalks, limitedTo } from "../what-if/deliveries.ts";

export interface IdlePort {
  readonly protocol: Protocol;
  readonly port: number;
  readonly portEnd?: number;
  readonly closes: boolean;
  readonly reason: string;
}

const OPENED = "The node's own firewall opens it, and nothing listens there now.";

/** Of `ports`, those on which the table lets some neighbour in. */
function stillDelivered(before: Reachability, after: Reachability, protocol: Protocol, ports: Ranges): Ranges {
  const compare = compareWalks(before, after);
  return rangesOf(
    before.topology.ingresses.flatMap(({ family, device, zone, direct, usualSources }) =>
      (zone === "external" ? direct : []).flatMap(({ value: address }) =>
        limitedTo(compare({ family, device, address }, protocol, ports).after, ports, usualSources)
          // Replies and DHCP come from ports of their own.
          .filter(({ sourcePort }) => overlaps(sourcePort, [[1024n, 65535n]]))
          .flatMap(({ port }) => port),
      ),
    ),
  );
}

function openedByFirewall(input: RuleInput, after: Reachability): IdlePort[] {
  return PROTOCOLS.flatMap((protocol) => {
    const { idle } = idlePorts(protocol, input);
    if (idle.length === 0) return [];
    const kept = stillDelivered(input.reachability, after, protocol, idle);
    const listed = (ports: Ranges, closes: boolean, reason: string): IdlePort[] =>
      ports.map(([low, high]) => ({
        protocol,
        port: Number(low),
        ...(low < high && { portEnd: Number(high) }),
        closes,
        reason,
      }));
    return [
      ...listed(subtract(idle, kept), true, `${OPENED} If it is in use, as for passive FTP or RTP, allow it.`),
      ...listed(kept, false, OPENED),
    ];
  });
}

function onStandby(input: RuleInput, permitsOf: PermitFinder): IdlePort[] {
  const { ingresses } = input.reachability.topology;
  return input.ports.flatMap((port) =>
    awaitedAddresses(port, input.facts).map((address) => {
      const closes = !ingresses.some(
        ({ family, device, zone }) =>
          zone === "external" &&
          family === parseAddress(address)?.family &&
          permitsAt(permitsOf(port), { address, interface: device, zone, verdict: "open" }, input.scopes).length > 0,
      );
      const bound = `${plain(ownerPhrase(port.owner) ?? portName(port))} is bound to ${address}, which the node does not hold now.`;
      const reason = closes ? `${bound} No entry's scope names that address, so a failover may find it closed.` : bound;
      return { protocol: port.protocol, port: port.port, closes, reason };
    }),
  );
}

export function idleEffects(input: RuleInput, permitsOf: PermitFinder, after: Reachability): IdlePort[] {
  return [...openedByFirewall(input, after), ...onStandby(input, permitsOf)];
}
