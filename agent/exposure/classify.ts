import { type AddressSet, addressSet, listedLess } from "../../lib/ip/cidr.ts";
import { isSubset } from "../../lib/ip/ranges.ts";
import { PRIVATE } from "../../lib/ip/well-known.ts";
import { entryOf } from "../../lib/memoize.ts";
import { EXPOSURES, type Exposure, type Reach } from "../report/model.ts";

function isPrivate(set: AddressSet): boolean {
  return isSubset(set[4], PRIVATE[4]) && isSubset(set[6], PRIVATE[6]);
}

function classify({ address, network = address, cast, zone, verdict, sources }: Reach): Exposure {
  if (verdict === "blocked") return "none";
  if (zone !== "external") return zone;
  // Routers pass on neither, unless they are set up to.
  if (cast === "multicast" || cast === "broadcast" || isPrivate(addressSet([network]))) return "private";
  if (sources === undefined) return "public";
  return isPrivate(listedLess(sources)) ? "private" : "public";
}

/**
 * The widest entry that is not blocked, each classed by the narrower of its address and its sources. Thousands of ports
 * share a few Reach objects, so a caller with many passes the same `ranks` each time.
 */
export function exposureOf(reach: readonly Reach[], ranks = new Map<Reach, number>()): Exposure {
  let widest = 0;
  for (const entry of reach) {
    const rank = entryOf(ranks, entry, () => EXPOSURES.indexOf(classify(entry)));
    widest = Math.max(widest, rank);
  }
  return EXPOSURES[widest] as Exposure;
}
