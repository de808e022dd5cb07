// Writes format 3, in which whatever recurs stands once in `shared`. docs/reports.md describes it. It knows of no field
// but `fix`, which the reader derives from the steps, so a new one needs nothing here.
import { entryOf } from "../../../lib/memoize.ts";
import type { GroupedReport } from "../model.ts";

/** Shorter JSON than this is written in place. */
const LEAST_SHARED_LENGTH = 24;
const LONG_LIST = 32;

function commonEnding(a: readonly string[], b: readonly string[]): number {
  let length = 0;
  while (length < a.length && a[a.length - 1 - length] === b[b.length - 1 - length]) length++;
  return length;
}

/** The members of a report as JSON, without the braces: an item of each list to a line, and `shared` last. */
export function packedMembers(report: Partial<GroupedReport>): string {
  const shared = new Map<string, number>();
  const packed = new Map<object, string>();
  const longLists: { list: readonly string[]; index: number }[] = [];

  const indexOf = (json: string): number => entryOf(shared, json, () => shared.size);
  const share = (json: string): string => (json.length < LEAST_SHARED_LENGTH ? json : `{"$":${indexOf(json)}}`);

  /** Ports that one block list guards may each have a few exceptions of their own before it. */
  function packLongList(list: readonly string[]): string {
    for (const earlier of longLists) {
      const length = commonEnding(list, earlier.list);
      if (length < LONG_LIST) continue;
      const [first, from] = [list.slice(0, list.length - length), earlier.list.length - length];
      if (first.length === 0 && from === 0) return `{"$":${earlier.index}}`;
      return share(`{"first":${JSON.stringify(first)},"$":${earlier.index},"from":${from}}`);
    }
    const index = indexOf(JSON.stringify(list));
    longLists.push({ list, index });
    return `{"$":${index}}`;
  }

  function packMembers(value: object): string {
    if (Array.isArray(value)) return `[${value.map(pack)}]`;
    const members = Object.entries(value).filter(([key, member]) => member !== undefined && key !== "fix");
    return `{${members.map(([key, member]) => `${JSON.stringify(key)}:${pack(member)}`)}}`;
  }

  function pack(value: unknown): string {
    if (typeof value !== "object" || value === null) {
      const json = JSON.stringify(value) ?? "null";
      return json.length < 4 * LEAST_SHARED_LENGTH ? json : share(json);
    }
    return entryOf(packed, value, () => {
      const isTexts = Array.isArray(value) && value.every((item) => typeof item === "string");
      if (!isTexts) return share(packMembers(value));
      return value.length < LONG_LIST ? share(JSON.stringify(value)) : packLongList(value);
    });
  }

  const lines = (items: readonly string[]): string => (items.length === 0 ? "[]" : `[\n${items.join(",\n")}\n]`);

  const members = Object.entries(report)
    .filter(([, value]) => value !== undefined)
    .map(([key, value]) => `"${key}":${Array.isArray(value) ? lines(value.map(packMembers)) : JSON.stringify(value)}`);
  return [...members, `"shared":${lines([...shared.keys()])}`].join(",\n");
}
