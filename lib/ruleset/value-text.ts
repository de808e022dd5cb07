import { entryOf } from "../memoize.ts";

/** A longer list is shared by the rules that name it, so it is compared by identity. */
const LONGEST_COMPARED = 64;

/** Makes a function that gives two parts of the rule model the same text only if they are equal. */
export function createValueNamer(): (value: unknown) => string {
  const ids = new Map<unknown, number>();
  const texts = new Map<unknown, string>();
  return function textOf(value: unknown): string {
    // A function only prints or restates what stands beside it.
    if (typeof value === "function") return "";
    if (typeof value === "string") return JSON.stringify(value);
    if (typeof value !== "object" || value === null) return `${value}`;
    if (!Array.isArray(value)) return entryOf(texts, value, () => `{${Object.entries(value).map(textOf)}}`);
    return value.length > LONGEST_COMPARED ? `#${entryOf(ids, value, () => ids.size)}` : `[${value.map(textOf)}]`;
  };
}
