// A large set of sources, such as a block list, never splits a flow by address. Each flow only records which
// side of the set it is on, so every later rule costs the same as without the set.
import { intersect, type Ranges, seek, subtract } from "../../lib/ip/ranges.ts";

/** Sets that overlap multiply the classes. Past this many, flows are cut by address as for any other rule. */
const MOST_CLASSES = 1024;

export interface SourceSet {
  /** Undefined for one that is written in its rule. */
  readonly name: string | undefined;
  /** The name is that of a chain, which has a rule for each entry. */
  readonly isChain?: boolean | undefined;
  readonly values: Ranges;
}

/** The addresses that are in some large sets and not in others. Equal classes of one walk are one object. */
export interface SourceClass {
  readonly id: number;
  readonly sides: readonly { readonly set: SourceSet; readonly isInside: boolean }[];
  /** By a further set: the part that is in it, and the part that is not. */
  readonly parts: Map<Ranges, readonly [SourceClass, SourceClass]>;
  readonly made: { count: number };
}

/** Some of the addresses in `source`: those of the class `among`, or all if there is none. */
export interface Senders {
  readonly source: Ranges;
  readonly among?: SourceClass | undefined;
}

/** The class of every address. A walk keeps sets whole only for flows that start with one. */
export function anySource(): SourceClass {
  return { id: 0, sides: [], parts: new Map(), made: { count: 1 } };
}

/** The first address from `start` on that is on this side of the set. */
function nextOnSide({ set: { values }, isInside }: SourceClass["sides"][number], start: bigint): bigint | undefined {
  const range = values[seek(values, start)];
  if (isInside) return range && (range[0] > start ? range[0] : start);
  return range === undefined || range[0] > start ? start : range[1] + 1n;
}

export function hasSenders({ source, among }: Senders): boolean {
  if (among === undefined || among.sides.length === 0) return source.length > 0;
  return source.some(([low, high]) => {
    for (let candidate = low; candidate <= high; ) {
      let next: bigint | undefined = candidate;
      for (const side of among.sides) next = next === undefined ? next : nextOnSide(side, next);
      if (next === undefined) return false;
      if (next === candidate) return true;
      candidate = next;
    }
    return false;
  });
}

/** The addresses themselves. It costs in proportion to the sets. */
export function addressesOfSenders({ source, among }: Senders): Ranges {
  const sides = among?.sides ?? [];
  return sides.reduce((left, { set, isInside }) => (isInside ? intersect : subtract)(left, set.values), source);
}

function partsOf(whole: SourceClass, set: SourceSet): readonly [SourceClass, SourceClass] | undefined {
  const { sides, parts, made } = whole;
  if (!parts.has(set.values) && made.count < MOST_CLASSES) {
    const part = (isInside: boolean): SourceClass => ({
      id: made.count++,
      sides: [...sides, { set, isInside }],
      parts: new Map(),
      made,
    });
    parts.set(set.values, [part(true), part(false)]);
  }
  return parts.get(set.values);
}

/** Gives the senders in the set to `inside`, and the others to `outside`. False if it has done nothing. */
export function splitByClass<T extends Senders>(senders: T, set: SourceSet, inside: T[], outside: T[]): boolean {
  const { among } = senders;
  if (among === undefined) return false;
  const known = among.sides.find((side) => side.set.values === set.values);
  if (known !== undefined) {
    (known.isInside ? inside : outside).push(senders);
    return true;
  }
  const [members, others] = partsOf(among, set)?.map((part) => ({ ...senders, among: part })) ?? [];
  if (members === undefined || others === undefined) return false;
  if (!hasSenders(members)) outside.push(senders);
  else if (!hasSenders(others)) inside.push(senders);
  else {
    inside.push(members);
    outside.push(others);
  }
  return true;
}
