import { attempt } from "../../lib/attempt.ts";
import { parseYamlStream } from "../../lib/input/yaml-stream.ts";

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

/** The parser's message is dropped: it quotes the file, which may hold credentials. */
function parseOnce(text: string): Mapping | undefined {
  return attempt(() => {
    const values: unknown[] = [];
    parseYamlStream(text, ({ value }) => value === null || values.push(value));
    return values.length === 1 ? mappingOf(values[0]) : undefined;
  });
}

/** Undefined unless the text is a YAML mapping. As in Kubernetes, the last of two equal keys wins. */
export function parseMapping(text: string): Mapping | undefined {
  if (!parsed.has(text)) {
    if (parsed.size >= MAX_REMEMBERED) parsed.clear();
    parsed.set(text, parseOnce(text));
  }
  return parsed.get(text);
}
