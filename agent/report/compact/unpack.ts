// Reads the compact format. What is written once in the file is checked once, and is one object in memory too.
import * as z from "zod";
import { parsedBy } from "../../../lib/input/check-once.ts";
import { entryOf } from "../../../lib/memoize.ts";
import { REPORT_SCHEMA_VERSION } from "../model.ts";
import { mapTexts } from "./texts.ts";

/** In items and characters. A small file could otherwise stand for more than memory holds. */
const MOST_COPIED = 100_000_000;
/** The lists whose items may refer to an entry with a port of their own. */
const ITEM_LISTS = ["ports", "findings"] as const;

type Members = Record<string, unknown>;

class Damage extends Error {}

const isObject = (value: unknown): value is Members => typeof value === "object" && value !== null;
const isItemReference = (value: unknown): value is Members => isObject(value) && "$" in value && "port" in value;
const isPort = (port: unknown): boolean => Number.isInteger(port) && Number(port) >= 1 && Number(port) <= 65535;

function createUnpacker() {
  const entries: unknown[] = [];
  const patterns = new Map<unknown, object>();
  const plain = new Set<object>();
  let copied = 0;

  function spent<T extends { length: number }>(part: T): T {
    copied += part.length + 1;
    if (copied > MOST_COPIED) throw new Damage("stands for more than can be held in memory");
    return part;
  }

  function referredTo({ $: index, first, from, port }: Members): unknown {
    const entry = typeof index === "number" ? entries[index] : undefined;
    if (entry === undefined) throw new Damage("lacks an entry that a $ refers to, or has it too late");
    if (port !== undefined) {
      if (!isObject(entry)) throw new Damage("has no object where an item refers to one");
      spent(Object.keys(entry));
      // The items of one entry are one object, with the first one's port. A wrong port is left for the schema to name.
      return isPort(port) ? entryOf(patterns, entry, () => ({ ...entry, port })) : { ...entry, port };
    }
    if (first === undefined) return entry;
    if (!Array.isArray(first) || !Array.isArray(entry) || typeof from !== "number")
      throw new Damage("has a list with a wrong first or from");
    return first.concat(spent(entry).slice(from));
  }

  function resolve(value: unknown): unknown {
    if (!isObject(value)) return value;
    if (Array.isArray(value)) return value.some((item) => typeof item === "object") ? value.map(resolve) : value;
    if ("$" in value) return referredTo(value);
    const resolved: Members = { ...value };
    for (const key of Object.keys(value)) if (isObject(value[key])) resolved[key] = resolve(value[key]);
    return resolved;
  }

  return {
    /** Replaces each reference, and leaves the holes. An entry of `shared` may refer only to those before it. */
    withPatterns({ shared, ...document }: Members): Members {
      if (!Array.isArray(shared)) throw new Damage("should be a list");
      for (const entry of shared) entries.push(resolve(entry));
      return { ...(resolve(document) as Members), schemaVersion: REPORT_SCHEMA_VERSION };
    },

    filled(pattern: object, { port, words }: Members): object {
      if (!Array.isArray(words)) return { ...pattern, port };
      const texts = [`${port}`, ...words];
      const fill = (hole: string, n: string): string => spent(typeof texts[+n] === "string" ? texts[+n] : hole);
      const withWords = (text: string): string =>
        text.includes("{{") ? spent(text).replace(/\{\{(\d)\}\}/g, fill) : text;
      return { ...(mapTexts(withWords, plain, spent)(pattern) as object), port };
    },
  };
}

/** `schema` checks the report before its holes are filled, so a text with a hole must be one that may say anything. */
export function unpacking<T extends Record<(typeof ITEM_LISTS)[number], object[]>>(schema: z.ZodType<T>): z.ZodType<T> {
  return z.unknown().transform((input, context): T => {
    const document = input as Members;
    const { withPatterns, filled } = createUnpacker();
    try {
      const report: T | undefined = parsedBy(schema, withPatterns(document), context);
      if (report === undefined) return z.NEVER;
      const lists = ITEM_LISTS.map((key) => {
        const written = document[key];
        if (!Array.isArray(written)) throw new Damage(`cannot hold the list of ${key}`);
        return [key, report[key].map((item, n) => (isItemReference(written[n]) ? filled(item, written[n]) : item))];
      });
      return { ...report, ...Object.fromEntries(lists) };
    } catch (error) {
      if (!(error instanceof Damage)) throw error;
      context.addIssue({ code: "custom", path: ["shared"], message: error.message, input: undefined });
      return z.NEVER;
    }
  });
}
