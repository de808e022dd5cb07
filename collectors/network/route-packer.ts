// Lists the routes, and packs those of a large table into blocks.
import { entryOf } from "../../lib/memoize.ts";
import { type MessageVisitor, type NetlinkSocket, NLM_F_DUMP } from "../netlink/socket.ts";
import { hasContainerName } from "./container-links.ts";
import type { NetworkFacts, Route } from "./facts.ts";
import { LOCAL_TABLE } from "./link.ts";
import { dumpNextHops, type NextHops } from "./next-hops.ts";
import { type BlockShape, widthOf } from "./route-blocks.ts";
import { destinationIn, type NameOf, parseRoute, RTMSG_SIZE } from "./rtnetlink-routes.ts";

const RTM_GETROUTE = 26;
/** Up to this many routes are listed one by one. */
const MOST_LISTED = 1000;
/** A route of another type can bring a packet to the node itself, or on to another table. */
const PACKED_TYPES: readonly Route["type"][] = ["unicast", "blackhole", "unreachable", "prohibit"];

type Routes = Pick<NetworkFacts, "routes" | "routeBlocks">;

/** Undefined for a route that says something of the node itself: a default one, or one to containers. */
export function shapeOf(route: Route): BlockShape | undefined {
  const { family, table, type, metric, interfaces, destination, from, tos, unknown } = route;
  const prefixLength = Number(destination.slice(destination.indexOf("/") + 1));
  const isPlain = PACKED_TYPES.includes(type) && table !== LOCAL_TABLE && !(from ?? tos ?? unknown);
  return isPlain && prefixLength > 0 && !interfaces.some(hasContainerName)
    ? { family, table, type, metric, interfaces, prefixLength }
    : undefined;
}

export function keyOf({ family, table, type, metric, interfaces, prefixLength }: BlockShape): string {
  return JSON.stringify([family, table, prefixLength, metric, type, interfaces]);
}

/** What messages that differ only in their destination's address have in common. */
interface Kind {
  /** Two routes with this and their destination in common are rivals, of which the first counts. */
  readonly place: string;
  readonly block?: { readonly shape: BlockShape; readonly networks: string[] } | undefined;
}

function createPacker(nameOf: NameOf, hops: NextHops): { add: MessageVisitor; result(): Routes } {
  const routes: Route[] = [];
  const blocks = new Map<string, NonNullable<Kind["block"]>>();
  const kinds = new Map<string, Kind>();
  let [lastPlace, lastAddress] = ["", ""];

  function kindOf(message: Buffer): Kind {
    const route = parseRoute(message, nameOf, hops);
    const shape = route && shapeOf(route);
    return {
      place: `${route?.table} ${route?.metric} ${route?.destination.split("/")[1]}`,
      block: shape && entryOf(blocks, keyOf(shape), () => ({ shape, networks: [] })),
    };
  }

  return {
    add(buffer, start, end): void {
      const { start: from = end, end: to = end } = destinationIn(buffer, start, end) ?? {};
      const rest = buffer.toString("latin1", start, from) + buffer.toString("latin1", to, end);
      const { place, block } = entryOf(kinds, rest, () => kindOf(buffer.subarray(start, end)));
      const address = buffer.toString("hex", from, to);
      if (block !== undefined && (address !== lastAddress || place !== lastPlace)) {
        block.networks.push(address.slice(0, widthOf(block.shape)));
      } else {
        const route = parseRoute(buffer.subarray(start, end), nameOf, hops);
        if (route !== undefined) routes.push(route);
      }
      lastPlace = place;
      lastAddress = address;
    },
    result: () => ({
      routes,
      routeBlocks: [...blocks.values()]
        .filter(({ networks }) => networks.length > 0)
        .map(({ shape, networks }) => ({ ...shape, networks: networks.sort().join("") })),
    }),
  };
}

export function dumpRoutes(netlink: NetlinkSocket, nameOf: NameOf): Routes {
  const hops = dumpNextHops(netlink);
  const first: Buffer[] = [];
  let packer: ReturnType<typeof createPacker> | undefined;
  netlink.visit(RTM_GETROUTE, NLM_F_DUMP, Buffer.alloc(RTMSG_SIZE), (buffer, start, end, type, flags) => {
    if (packer !== undefined) packer.add(buffer, start, end, type, flags);
    else if (first.push(Buffer.from(buffer.subarray(start, end))) > MOST_LISTED) {
      packer = createPacker(nameOf, hops);
      for (const message of first) packer.add(message, 0, message.length, type, flags);
    }
  });
  return packer?.result() ?? { routes: first.flatMap((message) => parseRoute(message, nameOf, hops) ?? []) };
}
