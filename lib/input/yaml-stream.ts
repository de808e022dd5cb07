// Many documents, read as kubectl reads them. yaml.ts is nine times slower, and refuses indentation that kubectl takes.
import * as yaml from "js-yaml";
import { formatNumber } from "../text.ts";
import { MAX_DEPTH, nestedTooDeeply, type Parsed, ParseError, yamlSyntaxError } from "./parsed.ts";

/** With every alias written out. */
const MAX_VALUES = 5_000_000;
const TEMPLATE = "it is a template that was never rendered: give what `helm template` prints";

/** The library's type definitions leave out its tags. */
const { merge, binary } = (yaml as unknown as { types: Record<"merge" | "binary", yaml.Type> }).types;
const SCHEMA = yaml.CORE_SCHEMA.extend({ implicit: [merge], explicit: [binary] });

/** A value as it is written. A mapping's children are its keys and values in turn. */
interface Written {
  value: unknown;
  offset: number;
  size: number;
  children?: Written[];
}

/** Gives each document to `take` as soon as it is read, so that the places of only one are held at a time. */
export function parseYamlStream(text: string, take: (document: Parsed) => void): void {
  const open: Written[] = [];
  const sizes = new Map<unknown, number>();

  function listener(event: yaml.EventType, state: yaml.State): void {
    if (event === "open") {
      // The library opens two nodes for each level of a block.
      if (open.length > 2 * MAX_DEPTH) throw nestedTooDeeply(state.position);
      open.push({ value: undefined, offset: 0, size: 1, children: undefined });
      return;
    }
    const node = closed(open.pop() as Written, state);
    const parent = open.at(-1);
    if (parent === undefined) {
      checkOneObject(node);
      sizes.clear();
      take({ value: node.value, offsetOf: (path) => offsetIn(node, path) });
      return;
    }
    parent.children ??= [];
    parent.children.push(node);
    parent.size += node.size;
    if (parent.size > MAX_VALUES) {
      throw new ParseError(
        `a document has over ${formatNumber(MAX_VALUES)} values, with its aliases written out`,
        node.offset,
      );
    }
  }

  function closed(node: Written, { result, position }: yaml.State): Written {
    const first = node.children?.[0];
    if (first !== undefined && first.value === result) return first;
    node.value = result;
    node.offset = first?.offset ?? position - 1;
    if (typeof result !== "object" || result === null) return node;
    // An alias has no children of its own.
    if (first === undefined) node.size = sizes.get(result) ?? 1;
    else sizes.set(result, node.size);
    // This is what the library makes of the key in `{{ .Values.port }}`.
    if (Object.hasOwn(result, "[object Object]")) throw new ParseError(TEMPLATE, node.offset);
    return node;
  }

  try {
    // As in kubectl, the last of two equal keys wins.
    yaml.loadAll(text, null, { schema: SCHEMA, json: true, listener, maxDepth: 4 * MAX_DEPTH } as yaml.LoadOptions);
  } catch (error) {
    if (!(error instanceof yaml.YAMLException)) throw error;
    const offset = Math.min(error.mark?.position ?? 0, text.trimEnd().length);
    // A template breaks the syntax at its own line, or at the next.
    const nearby = text.lastIndexOf("\n", text.lastIndexOf("\n", offset) - 1) + 1;
    const braces = text.slice(nearby, offset + 80).search(/(?<=(?:^|: |- ) *)\{\{/m);
    // The library quotes an alias or a tag, which is what it makes of a bare password that starts with * or !.
    const reason = text.includes("Secret") ? error.reason.replace(/(: | "| !<).*/s, "") : error.reason;
    throw braces < 0 ? yamlSyntaxError(text, reason, offset) : new ParseError(TEMPLATE, nearby + braces);
  }
}

/** Files that were joined with no `---` would otherwise lose all their objects but the last. */
function checkOneObject({ children = [], value }: Written): void {
  if (Array.isArray(value)) return;
  const [, second] = children.filter((child, index) => index % 2 === 0 && child.value === "kind");
  if (second !== undefined) throw new ParseError('the key "kind" is given twice. Is a "---" missing?', second.offset);
}

function offsetIn(root: Written, path: readonly PropertyKey[]): number {
  let [node, offset] = [root, root.offset];
  for (const key of path) {
    const { children = [], value } = node;
    const wanted: unknown = Reflect.get(Object(value), key);
    const index = Array.isArray(value)
      ? Number(key)
      : children.findLastIndex((child, at) => child.value === key && children[at + 1]?.value === wanted);
    const [found, next] = [children[index], children[index + 1]];
    if (found === undefined) break;
    offset = found.offset;
    node = Array.isArray(value) ? found : (next ?? found);
  }
  return offset;
}
