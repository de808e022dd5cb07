// Applies the kernel's announcements to packed routes, so that a BGP speaker's churn costs no listing.
import { entryOf } from "../../lib/memoize.ts";
import type { NetlinkSubscription } from "../netlink/socket.ts";
import type { NetworkFacts, RouteBlock } from "./facts.ts";
import type { NextHops } from "./next-hops.ts";
import { type BlockShape, offsetOf, widthOf } from "./route-blocks.ts";
import { keyOf, shapeOf } from "./route-packer.ts";
import { destinationIn, parseRoute } from "./rtnetlink-routes.ts";

const RTM_NEWROUTE = 24;
const RTM_DELROUTE = 25;
/** NLM_F_REPLACE and NLM_F_EXCL. With neither, the new route has a rival. */
const IS_SOLE_ROUTE = 0x300;

/** Whether each network is now in the block, or out of it. */
type Edits = Map<string, boolean>;

function edited(block: RouteBlock, edits: Edits): RouteBlock {
  const pieces: string[] = [];
  let from = 0;
  for (const network of [...edits.keys()].sort()) {
    const at = offsetOf(block, network);
    pieces.push(block.networks.slice(from, at), edits.get(network) ? network : "");
    from = block.networks.startsWith(network, at) ? at + network.length : at;
  }
  pieces.push(block.networks.slice(from));
  return { ...block, networks: pieces.join("") };
}

function arePeers(a: BlockShape, b: BlockShape): boolean {
  return a.family === b.family && a.table === b.table && a.metric === b.metric && a.prefixLength === b.prefixLength;
}

/**
 * The facts as the announcements since the last call leave them. Undefined if it takes a listing to know: one was lost,
 * or is about anything but a packed route that has no rival. A change to IPv6 routes makes a listing that it overlaps
 * skip some, hence `isAfterListing`.
 */
export function followRoutes(
  facts: NetworkFacts,
  changes: NetlinkSubscription,
  hops: NextHops,
  isAfterListing: boolean,
): NetworkFacts | undefined {
  let blocks: Map<string, { readonly block: RouteBlock; readonly edits: Edits }> | undefined;
  const nameOf = (index: number): string | undefined => facts.interfaces.find((link) => link.index === index)?.name;

  function apply(message: Buffer, isRemoval: boolean): boolean {
    const route = parseRoute(message, nameOf, hops);
    const shape = route && shapeOf(route);
    const address = destinationIn(message, 0, message.length)?.bytes().toString("hex");
    if (!route || !shape || !address || (isAfterListing && route.family === 6)) return false;
    if (facts.routes.some(({ table, destination }) => destination === route.destination && table === route.table))
      return false;
    const network = address.slice(0, widthOf(shape));
    blocks ??= new Map(facts.routeBlocks?.map((block) => [keyOf(block), { block, edits: new Map() }]));
    const own = entryOf(blocks, keyOf(shape), () => ({ block: { ...shape, networks: "" }, edits: new Map() }));
    const holder = [...blocks.values()].find(
      ({ block, edits }) =>
        arePeers(block, shape) && (edits.get(network) ?? block.networks.startsWith(network, offsetOf(block, network))),
    );
    // IPv6 announces the loss of one next hop as the removal of a route with that hop alone.
    if (isRemoval && holder !== undefined && holder !== own) return false;
    holder?.edits.set(network, false);
    own.edits.set(network, !isRemoval);
    return true;
  }

  let isFollowed = true;
  const isWhole = changes.read((buffer, start, end, type, flags) => {
    isFollowed &&=
      (type === RTM_DELROUTE || (type === RTM_NEWROUTE && (flags & IS_SOLE_ROUTE) !== 0)) &&
      apply(buffer.subarray(start, end), type === RTM_DELROUTE);
  });
  if (!isWhole || !isFollowed) return undefined;
  if (blocks === undefined) return facts;
  const routeBlocks = [...blocks.values()].map(({ block, edits }) => (edits.size > 0 ? edited(block, edits) : block));
  return { ...facts, routeBlocks: routeBlocks.filter(({ networks }) => networks !== "") };
}
