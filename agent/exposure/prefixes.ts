// A `local` route gives the node a whole prefix, which rules and sockets may cut into pieces that fare differently.
import type { Family } from "../../lib/ip/address.ts";
import { parseCidr, toCidrs } from "../../lib/ip/cidr.ts";
import { intersect, type Ranges } from "../../lib/ip/ranges.ts";
import { segmentsOf } from "../walk/segments.ts";
import type { DestinationAddress } from "./verdicts.ts";

/** Networks that make up `addresses`, each wholly inside or outside each of `cuts`. Its first address stands for it. */
export function piecesOf(family: Family, addresses: Ranges, cuts: readonly Ranges[]): DestinationAddress[] {
  const { bounds } = segmentsOf([addresses, ...new Set(cuts)], (cut) => intersect(cut, addresses));
  return bounds
    .flatMap((range) => toCidrs(family, [range]))
    .map((network) => {
      const [value, last] = parseCidr(network)?.range ?? [0n, 0n];
      return { address: network.split("/")[0] as string, value, ...(last > value && { network }) };
    });
}
