// Reads the compact format. What is written once in the file is one object in memory too.
import * as z from "zod";
import { REPORT_SCHEMA_VERSION } from "../model.ts";
import { mapTexts } from "./texts.ts";

/** In items and characters. A small file could otherwise stand for more than memory holds. */
const MOST_COPIED = 100_000_000;

type Members = Record<string, unknown>;

class Damage extends Error {}

/** Replaces each reference in `document`. An entry of `shared` may refer only to those before it. */
function resolved({ shared, ...document }: Members): Members {
  if (!Array.isArray(shared)) throw new Damage("should be a list");
  const [entries, plain] = [[] as unknown[], new Set<object>()];
  let copied = 0;

  function spent<T extends { length: number }>(part: T): T {
    copied += part.length + 1;
    if (copied > MOST_COPIED) throw new Damage("stands for more than can be held in memory");
    return part;
  }

  function referredTo({ $: index, first, from, port, words }: Members): unknown {
    const entry = typeof index === "number" ? entries[index] : undefined;
    if (entry === undefined) throw new Damage("lacks an entry that a $ refers to, or has it too late");
    if (port !== undefined) {
      const wordAt = (n: string): unknown => (n === "0" ? JSON.stringify(port) : (words as unknown[])[Number(n) - 1]);
      const fill = (hole: string, n: string): string => spent(typeof wordAt(n) === "string" ? `${wordAt(n)}` : hole);
      const filled = (text: string): string =>
        text.includes("{{") ? spent(text).replace(/\{\{(\d)\}\}/g, fill) : text;
      const item = Array.isArray(words) ? mapTexts(filled, plain, spent)(entry) : entry;
      if (typeof item !== "object" || item === null) throw new Damage("has no object where an item refers to one");
      spent(Object.keys(item));
      return { ...item, port };
    }
    if (first === undefined) return entry;
    if (!Array.isArray(first) || !Array.isArray(entry) || typeof from !== "number")
      throw new Damage("has a list with a wrong first or from");
    return first.concat(spent(entry).slice(from));
  }

  function resolve(value: unknown): unknown {
    if (typeof value !== "object" || value === null) return value;
    if (Array.isArray(value)) return value.some((item) => typeof item === "object") ? value.map(resolve) : value;
    if ("$" in value) return referredTo(value as Members);
    return Object.fromEntries(Object.entries(value).map(([key, member]) => [key, resolve(member)]));
  }

  for (const entry of shared) entries.push(resolve(entry));
  return resolve(document) as Members;
}

export const unpacked = z.unknown().transform((document, context): unknown => {
  try {
    return { ...resolved(document as Members), schemaVersion: REPORT_SCHEMA_VERSION };
  } catch (error) {
    if (!(error instanceof Damage)) throw error;
    context.addIssue({ code: "custom", path: ["shared"], message: error.message, input: undefined });
    return z.NEVER;
  }
});
