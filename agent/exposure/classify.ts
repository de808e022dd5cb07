import { includesAddress, listedLess } from "../../lib/ip/cidr.ts";
import { isSubset } from "../../lib/ip/ranges.ts";
import { PRIVATE } from "../../lib/ip/well-known.ts";
import { entryOf } from "../../lib/memoize.ts";
import { EXPOSURES, type Exposure, type Reach } from "../report/model.ts";

function classify({ address, zone, verdict, sources }: Reach): Exposure {
  if (verdict === "blocked") return "none";
  if (zone !== "external") return zone;
  if (includesAddress(PRIVATE, address)) return "private";
  if (sources === undefined) return "public";
  const allowed = listedLess(sources);
  return isSubset(allowed[4], PRIVATE[4]) && isSubset(allowed[6], PRIVATE[6]) ? "private" : "public";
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
