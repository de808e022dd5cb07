// Cilium and OVN translate before netfilter. Where a Service's backend is on the host's network, the table therefore
// sees the backend's address and port, and has to let those in for the Service to go on working.
import { groupBy } from "../../lib/group.ts";
import type { Family } from "../../lib/ip/address.ts";
import type { AddressSet } from "../../lib/ip/cidr.ts";
import { byFamily, inAny } from "../../lib/ip/cidr.ts";
import { NOTHING, only, type Ranges } from "../../lib/ip/ranges.ts";
import { interfacesIn } from "../policy/scope.ts";
import type { JudgedPort, RuleInput } from "../rules/rule.ts";
import { type Permit, type PermitFinder, permittedSources } from "../rules/support/permits.ts";
import { isLoopbackPath } from "../rules/support/reach.ts";
import { isDevicePattern } from "../what-if/nft.ts";
import type { Admission } from "./admissions.ts";
import { createRouteFinder, type InboundRoute } from "./routes.ts";

/** The source of the admissions for packets that a data plane sends back in from an address of its own. */
export const HANDED_BACK = "a Service's backend, from the data plane";

function inFamily(family: Family, addresses: Ranges): AddressSet {
  return byFamily((other) => (other === family ? addresses : NOTHING));
}

function admissionsOn(
  route: InboundRoute,
  port: JudgedPort,
  permits: readonly Permit[],
  input: RuleInput,
): Admission[] {
  const { reachability, scopes } = input;
  const { ingress, way, place } = route;
  const { protocol } = port;
  const isOwn = (address: bigint): boolean => reachability.topology.addresses.some(({ value }) => value === address);
  return reachability.retrace(ingress, protocol, way.address, port.port).flatMap(({ fate, flow: { state } }) => {
    const { trackedAs, fromAddress } = state;
    if (fate !== "local" || trackedAs === undefined) return [];
    const admission = (source: string, senders: Ranges, device?: string): Admission => ({
      source,
      device,
      destinations: inFamily(way.family, only(trackedAs.toAddress ?? way.address)),
      senders: inFamily(way.family, senders),
      protocol,
      ports: only(trackedAs.toPort ?? BigInt(port.port)),
    });
    // The sender is no longer to be seen, and may be the node itself or one of its pods.
    if (fromAddress !== undefined) return isOwn(fromAddress) ? [] : admission(HANDED_BACK, only(fromAddress));
    if (ingress.zone !== "external" || isLoopbackPath(place)) return [];
    return permits.map((permit) => {
      const isByInterface = interfacesIn(permit.scopes.flat()).length > 0 && isDevicePattern(way.device);
      return admission(
        permit.source,
        permittedSources([permit], place, scopes),
        isByInterface ? way.device : undefined,
      );
    });
  });
}

export function backendAdmissions(input: RuleInput, permitsOf: PermitFinder): Admission[] {
  const { topology } = input.reachability;
  const own = new Set(topology.addresses.map(({ address }) => address));
  const routesOf = createRouteFinder(topology);
  const all = input.ports
    .filter(({ insight }) => insight.targets.some(({ address }) => own.has(address)))
    .flatMap((port) => routesOf(port).flatMap((route) => admissionsOn(route, port, permitsOf(port), input)));
  const alike = groupBy(all, ({ source, device, protocol, ports, destinations }) =>
    [source, device, protocol, ports, destinations[4], destinations[6]].join(" "),
  );
  return [...alike.values()].map((group) => ({ ...group[0], senders: inAny(group.map(({ senders }) => senders)) }));
}
