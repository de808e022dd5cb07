import { parse } from "yaml";

export type Mapping = Readonly<Record<string, unknown>>;

export function mappingOf(value: unknown): Mapping | undefined {
  return typeof value === "object" && value !== null && !Array.isArray(value) ? (value as Mapping) : undefined;
}

export function textOf(value: unknown): string | undefined {
  return typeof value === "string" ? value : undefined;
}

const MAX_REMEMBERED = 16;
/** The same few files are read on every scan. */
const parsed = new Map<string, Mapping | undefined>();

function parseOnce(text: string): Mapping | undefined {
  try {
    return mappingOf(parse(text, { uniqueKeys: false, logLevel: "error" }));
  } catch {
    // The parser's message quotes the file, which may hold credentials.
    return undefined;
  }
}

/** Undefined unless the text is a YAML mapping. As in Kubernetes, the last of two equal keys wins. */
export function parseMapping(text: string): Mapping | undefined {
  if (!parsed.has(text)) {
    if (parsed.size >= MAX_REMEMBERED) parsed.clear();
    parsed.set(text, parseOnce(text));
  }
  return parsed.get(text);
}
