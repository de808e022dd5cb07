// A path that answered without the table, in the terms that the proof needs.
import { parseAddress } from "../../lib/ip/address.ts";
import { type Ranges, subtract } from "../../lib/ip/ranges.ts";
import { entryOf } from "../../lib/memoize.ts";
import type { Ingress, Topology } from "../exposure/topology.ts";
import { sourcesButForBans, sourcesOf } from "../report/admitted.ts";
import type { Port, Reach } from "../report/model.ts";
import { describeSources } from "../report/networks.ts";
import type { Way } from "../what-if/deliveries.ts";

/** A way in. Without `sources` it is everyone's. The members of the node's block lists may fall on either side. */
export interface WayIn extends Pick<Reach, "address" | "interface" | "sources" | "except"> {
  /** The address is another interface's. */
  readonly indirect?: true;
}

/** Thousands of ports share a few of these. */
export interface InboundRoute {
  readonly way: Way;
  readonly ingress: Ingress;
  /** The address with the interface that packets arrive by, which is what scopes are about. */
  readonly place: Reach;
  /** Whom the port answered. */
  readonly served: Ranges;
  /** Undefined for no sources. */
  pathFor(sources: Ranges): WayIn | undefined;
}

function routeOf(reach: Reach, isIndirect: boolean, { ingresses }: Topology): InboundRoute {
  const { family = 4, value = 0n } = parseAddress(reach.address) ?? {};
  const ingress = ingresses.find((one) => one.family === family && one.device === reach.interface) as Ingress;
  const whole: WayIn = { address: reach.address, interface: reach.interface, ...(isIndirect && { indirect: true }) };
  const served = sourcesOf(reach);
  const banned = subtract(sourcesButForBans(reach), served);
  return {
    way: { family, device: reach.interface, address: value },
    ingress,
    place: reach,
    served,
    pathFor(sources): WayIn | undefined {
      if (sources.length === 0) return undefined;
      const others = subtract(subtract(ingress.plausibleSources, sources), banned);
      return others.length === 0 ? whole : { ...whole, ...describeSources(family, sources, others) };
    },
  };
}

/** Makes a function that gives the routes on which a port may answer. */
export function createRouteFinder(topology: Topology): (port: Pick<Port, "reach" | "indirect">) => InboundRoute[] {
  const routes = new Map<Reach, InboundRoute>();
  return ({ reach, indirect }) =>
    [...reach.filter(({ verdict }) => verdict !== "blocked"), ...indirect].map((path) =>
      entryOf(routes, path, () => routeOf(path, indirect.includes(path), topology)),
    );
}
