// Elements of a map, or of a set of tuples, that differ only in their sources become one element with a set.
import { groupBy } from "../group.ts";
import { rangesOf } from "../ip/ranges.ts";
import { field, MOST_ENTRIES_OF_SMALL_SET } from "./build.ts";
import type { Element, Lookup, SourceRow } from "./model.ts";
import { createValueNamer } from "./value-text.ts";
import { ANY_VALUE } from "./values.ts";

/** Enough for a map from networks to countries. */
const MOST_VALUES = 300;

function joined<T>(alike: readonly [Element<T>, ...Element<T>[]], position: number): Element<T> {
  const [first] = alike;
  if (alike.length === 1) return first;
  const more = `, or one of ${(alike.length - 1).toLocaleString("en-US")} like it for other sources`;
  const keys = first.keys.with(position, rangesOf(alike.flatMap((element) => element.keys[position] ?? [])));
  return { ...first, keys, text: withEnding(first.text, more) };
}

/** A function of its own, so that the text does not keep all the elements alive. */
function withEnding(text: () => string, ending: string): () => string {
  return () => text() + ending;
}

/** For a lookup in which no two elements with different values overlap, but for a catch-all. */
export function withSourcesJoined<T>(lookup: Lookup<T>): Lookup<T> {
  const { keys, elements } = lookup;
  const position = keys.indexOf(field("source"));
  if (position < 0 || elements.length <= MOST_ENTRIES_OF_SMALL_SET) return lookup;
  const fields = keys.flatMap((key) => (key.kind === "field" ? key.field : []));
  if (fields.length < keys.length) return lookup;
  const textOf = createValueNamer();
  const rowOf = (element: Element<T>): unknown =>
    element.keys[position]?.[0]?.[1] === ANY_VALUE[0]?.[1] ? element : element.keys.toSpliced(position, 1).join(";");
  const rows: SourceRow<T>[] = [];
  const taken = new Set<Element<T>>();
  for (const row of groupBy(elements, rowOf).values()) {
    const byValue = row.length > MOST_ENTRIES_OF_SMALL_SET ? groupBy(row, ({ value }) => textOf(value)) : undefined;
    if (byValue === undefined || byValue.size > MOST_VALUES) continue;
    const own = Array.from(byValue.values(), (alike) => joined(alike, position));
    const sets = own.map((element) => element.keys[position] ?? []);
    const tests = fields.map((name, index) => ({ field: name, values: row[0].keys[index] ?? [] }));
    const sources = sets.length === 1 ? (sets[0] ?? []) : rangesOf(sets.flat());
    rows.push({ tests: tests.toSpliced(position, 1), sources, elements: own });
    for (const element of row) taken.add(element);
  }
  if (rows.length === 0) return lookup;
  const rest = elements.filter((element) => !taken.has(element));
  return { ...lookup, elements: rows.flatMap((row) => row.elements).concat(rest), bySource: { position, rows, rest } };
}
