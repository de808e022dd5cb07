import { intersect, type Range, type Ranges, rangesOf, seek, subtract } from "../../lib/ip/ranges.ts";

/** Items that each cover some values, cut at every boundary so that a value finds its items in one search. */
export interface Segments<T> {
  /** Sorted. Unlike in a set, they may touch. */
  readonly bounds: readonly Range[];
  /** For each of `bounds`, in the order given. */
  readonly items: readonly (readonly T[])[];
  readonly covered: Ranges;
}

/**
 * Items that overlap take the square of their number. `weigh` is told how many places the index will have before it is
 * built, and may throw.
 */
export function segmentsOf<T>(
  all: readonly T[],
  valuesOf: (item: T) => Ranges,
  weigh?: (places: number) => void,
): Segments<T> {
  const sets = all.map(valuesOf);
  const edges: bigint[] = [];
  for (const set of sets) for (const [low, high] of set) edges.push(low, high + 1n);
  const starts = edges.sort((a, b) => (a < b ? -1 : a > b ? 1 : 0)).filter((edge, index) => edge !== edges[index - 1]);
  const pieces = starts.slice(1).map((next, index): Range => [starts[index] as bigint, next - 1n]);
  if (weigh !== undefined) {
    let places = 0;
    for (const set of sets) for (const [low, high] of set) places += seek(pieces, high) - seek(pieces, low) + 1;
    weigh(places);
  }
  const lists: T[][] = [];
  for (const [position, set] of sets.entries()) {
    for (const [low, high] of set) {
      for (let index = seek(pieces, low); index < pieces.length && (pieces[index] as Range)[0] <= high; index++) {
        const list = lists[index];
        if (list === undefined) lists[index] = [all[position] as T];
        else list.push(all[position] as T);
      }
    }
  }
  const bounds = pieces.filter((_, index) => index in lists);
  return { bounds, items: lists.filter(Boolean), covered: rangesOf(bounds) };
}

/** The index of the segment that holds `value`, or -1. */
export function segmentAt({ bounds }: Segments<unknown>, value: bigint): number {
  const index = seek(bounds, value);
  const bound = bounds[index];
  return bound !== undefined && bound[0] <= value ? index : -1;
}

export function itemsAt<T>(segments: Segments<T>, value: bigint): readonly T[] {
  return segments.items[segmentAt(segments, value)] ?? [];
}

/** Visits each segment's part of `values`, and then, with index -1, the part that is in none. */
export function splitBySegments(
  segments: Segments<unknown>,
  values: Ranges,
  visit: (part: Ranges, index: number) => void,
): void {
  const { bounds, covered } = segments;
  const [first] = values;
  if (first !== undefined && values.length === 1 && first[0] === first[1]) {
    visit(values, segmentAt(segments, first[0]));
    return;
  }
  let next = 0;
  for (const [low, high] of values) {
    for (next = Math.max(next, seek(bounds, low)); next < bounds.length && (bounds[next] as Range)[0] <= high; next++) {
      visit(intersect([bounds[next] as Range], values), next);
    }
  }
  const rest = subtract(values, covered);
  if (rest.length > 0) visit(rest, -1);
}
