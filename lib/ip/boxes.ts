// A box is every combination of some values on each of its sides, such as some ports from some sources.
import { intersect, isSubset, overlaps, type Ranges, subtract } from "./ranges.ts";

type Box<Side extends string> = Readonly<Record<Side, Ranges>>;

/** What is left of `boxes` without `removed`. Each piece keeps the other fields of the box that it was cut from. */
export function subtractBoxes<Side extends string, Whole extends Box<Side>>(
  sides: readonly Side[],
  boxes: readonly Whole[],
  removed: readonly Box<Side>[],
): readonly Whole[] {
  function cut(box: Whole, hole: Box<Side>): Whole[] {
    if (sides.every((side) => isSubset(box[side], hole[side]))) return [];
    if (!sides.every((side) => overlaps(box[side], hole[side]))) return [box];
    let inside = box;
    return sides.flatMap((side) => {
      const outside = { ...inside, [side]: subtract(inside[side], hole[side]) };
      inside = { ...inside, [side]: intersect(inside[side], hole[side]) };
      return outside[side].length > 0 ? [outside] : [];
    });
  }
  return removed.reduce((left, hole) => left.flatMap((box) => cut(box, hole)), boxes);
}
