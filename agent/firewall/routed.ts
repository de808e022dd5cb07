// A neighbour that routes to a container's own address needs no published port, so the table judges that way too.
import { groupBy } from "../../lib/group.ts";
import { familyOf } from "../../lib/ip/address.ts";
import { addressSet, without } from "../../lib/ip/cidr.ts";
import { intersect, NOTHING, only, type Ranges, subtract, union } from "../../lib/ip/ranges.ts";
import { ANY_ADDRESS } from "../../lib/ip/well-known.ts";
import { exposeContainers } from "../exposure/containers/inventory.ts";
import { engineBridges } from "../exposure/containers/routed.ts";
import type { Reachability } from "../exposure/reachability.ts";
import { sourcesOf } from "../report/admitted.ts";
import type { ContainerListener } from "../report/containers.ts";
import { createRoutedApprover } from "../rules/routed-port.ts";
import type { RuleInput } from "../rules/rule.ts";
import { type Permit, permitOf } from "../rules/support/permits.ts";
import { isKnownUdpServer } from "../rules/support/udp-roles.ts";
import { isDevicePattern } from "../what-if/nft.ts";
import type { Admission } from "./admissions.ts";
import type { Proof } from "./proof.ts";
import { REASONS, whyKept } from "./reasons.ts";
import { createRouteFinder, type WayIn } from "./routes.ts";

function listenersOf(containers: RuleInput["containers"] = []): ContainerListener[] {
  return containers.flatMap(({ listeners }) => listeners);
}

function sendersOf({ from }: Permit, { scopes }: RuleInput): Admission["senders"] {
  return from === undefined ? ANY_ADDRESS : scopes.networks(from);
}

/** A bridge that also carries a network of the site's is left out: what is routed there need not be for a container. */
export function guardedBridges({ facts }: RuleInput): string[] {
  const links = facts.network?.interfaces ?? [];
  const hasUplink = (bridge: string): boolean =>
    links.some(({ master, zone }) => master === bridge && zone === "external");
  return engineBridges(facts)
    .map(({ name }) => name)
    .filter((name) => !hasUplink(name) && isDevicePattern(name) && !name.endsWith("*"))
    .sort();
}

/** A container may have another address at its next start, so a port is let in wherever no other listener has it. */
export function routedAdmissions(input: RuleInput): Admission[] {
  const entriesOf = createRoutedApprover(input);
  const held = (input.containers ?? []).flatMap(({ addresses, listeners }) =>
    listeners.flatMap((listener) =>
      listener.routed ? { addresses, listener, permits: entriesOf(listener).map(permitOf) } : [],
    ),
  );
  return [...groupBy(held, ({ listener }) => `${listener.protocol} ${listener.port}`).values()].flatMap((holders) => {
    const [{ listener }] = holders;
    const permits = new Map(holders.flatMap((holder) => holder.permits).map((permit) => [permit.source, permit]));
    return [...permits].map(([source, permit]) => {
      const others = holders.filter((holder) => !holder.permits.some((own) => own.source === source));
      return {
        source,
        device: undefined,
        destinations: without(ANY_ADDRESS, addressSet(others.flatMap(({ addresses }) => addresses))),
        senders: sendersOf(permit, input),
        protocol: listener.protocol,
        ports: only(BigInt(listener.port)),
      };
    });
  });
}

/** What the table does to each listener that a neighbour can route to, by the same walk as the audit's. */
export function proveRouted(input: RuleInput, after: Reachability): Proof {
  const before = listenersOf(input.containers);
  const later = before.some(({ routed }) => routed)
    ? listenersOf(exposeContainers(input.facts, { ...input, reachability: after }, isKnownUdpServer))
    : [];
  const entriesOf = createRoutedApprover(input);
  const routesOf = createRouteFinder(input.reachability.topology);
  const changes = before.flatMap((listener, index) => {
    if (listener.routed === undefined) return [];
    const permits = entriesOf(listener).map(permitOf);
    const shares = routesOf({ reach: listener.routed, indirect: [] }).map(({ place, served, pathFor }) => {
      const left = later[index]?.routed?.find(
        (path) => path.address === place.address && path.interface === place.interface,
      );
      const open = left === undefined ? NOTHING : intersect(sourcesOf(left), served);
      const permitted = permits.map((one) => sendersOf(one, input)[familyOf(place.address)]).reduce(union, NOTHING);
      return { pathFor, open, gone: subtract(served, open), permitted };
    });
    return { listener, permits, shares };
  });
  const effects = (side: "open" | "gone", pick: (a: Ranges, b: Ranges) => Ranges, why?: string): Proof["closes"] =>
    changes.flatMap(({ listener: { protocol, port, owner }, permits, shares }) => {
      const paths = shares.flatMap((share): WayIn | [] => share.pathFor(pick(share[side], share.permitted)) ?? []);
      const reason = why ?? whyKept(permits);
      return paths.length === 0 ? [] : { protocol, port, kind: "container" as const, owner, paths, reason };
    });
  return {
    closes: effects("gone", subtract, REASONS.routed),
    keeps: effects("open", intersect),
    remains: effects("open", subtract, REASONS.routedRemains),
    losses: effects("gone", intersect),
  };
}
