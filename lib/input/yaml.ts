import { Composer, type CST, isAlias, isMap, isScalar, isSeq, Lexer, type ParsedNode, Parser, type Scalar } from "yaml";
import { EmptyDocument, MAX_DEPTH, nestedTooDeeply, type Parsed, ParseError, yamlSyntaxError } from "./parsed.ts";
import { shown } from "./shown.ts";

/** The library needs about 250 bytes for each token, so a limit on size alone would not bound its memory. */
const MAX_TOKENS = 1_500_000;
/** With every alias written out. */
const MAX_VALUES = 500_000;
const MAX_CHARACTERS = 32_000_000;
const MERGE_KEY = "<<";

/** A value, and what it would take with its aliases written out. */
interface Measured {
  readonly value: unknown;
  readonly values: number;
  readonly characters: number;
  readonly depth: number;
}

/**
 * YAML 1.2, and so JSON too, with merge keys. With `scalarsAsText`, no scalar becomes a number or a boolean.
 * With `hideValues`, no error quotes the text.
 */
export function parseYaml(text: string, scalarsAsText: boolean, hideValues = false): Parsed {
  const root = withoutStackTraces(() => composeRoot(text, hideValues));
  const show = hideValues ? () => "on this line" : shown;
  const anchors = new Map<string, Measured | undefined>();
  const targets = new Map<unknown, unknown>();
  const anchoredNodes = new Map<string, ParsedNode>();

  function convert(node: ParsedNode | null): Measured {
    if (node === null) return { value: null, values: 1, characters: 0, depth: 0 };
    if (isAlias(node)) {
      const target = anchors.get(node.source);
      targets.set(node, anchoredNodes.get(node.source));
      if (target !== undefined) return target;
      const cause = anchors.has(node.source) ? "is inside its own anchor" : "has no anchor before it";
      throw new ParseError(
        `the alias ${show(`*${node.source}`)} ${cause}. Quote text that starts with *`,
        node.range[0],
      );
    }
    if (node.anchor !== undefined) {
      anchors.set(node.anchor, undefined);
      anchoredNodes.set(node.anchor, node);
    }
    const measured = isScalar(node) ? scalar(node, scalarsAsText) : collection(node);
    if (node.anchor !== undefined) anchors.set(node.anchor, measured);
    return measured;
  }

  function collection(node: ParsedNode): Measured {
    const total = { values: 1, characters: 0, depth: 1 };
    const add = (child: ParsedNode | null): unknown => {
      const { value, values, characters, depth } = convert(child);
      total.values += values;
      total.characters += characters;
      total.depth = Math.max(total.depth, depth + 1);
      if (total.depth > MAX_DEPTH) throw nestedTooDeeply(node.range[0]);
      if (total.values > MAX_VALUES || total.characters > MAX_CHARACTERS) {
        throw new ParseError(
          `it is too large: over ${MAX_VALUES.toLocaleString("en")} values or 32 MB, with its aliases written out`,
          (child ?? node).range[0],
        );
      }
      return value;
    };
    const value = isMap(node) ? mapping(node.items, add, show) : isSeq(node) ? node.items.map(add) : null;
    return { value, ...total };
  }

  function offsetOf(path: readonly PropertyKey[]): number {
    let node: unknown = root;
    let offset = root.range[0];
    for (const key of path) {
      node = targets.get(node) ?? node;
      // A single value may stand for a list of one.
      if (key === 0 && !isSeq(node)) continue;
      const pair = isMap(node) ? node.items.find((item) => isScalar(item.key) && item.key.source === key) : undefined;
      node = isSeq(node) ? node.items[Number(key)] : pair?.value;
      const written = (pair?.key ?? node) as ParsedNode | undefined;
      if (written === undefined) break;
      offset = written.range[0];
    }
    return offset;
  }

  return { value: convert(root).value, offsetOf };
}

function scalar({ value, source }: Scalar.Parsed, asText: boolean): Measured {
  const isKept = value === null || (!asText && typeof value !== "object");
  // A schema may split text at its commas, so each part counts.
  const values = source.split(/[,;]/, MAX_VALUES + 1).length;
  return { value: isKept ? value : source, values, characters: source.length, depth: 0 };
}

function mapping(
  pairs: readonly { key: ParsedNode; value: ParsedNode | null }[],
  convert: (node: ParsedNode | null) => unknown,
  show: (key: unknown) => string,
): Record<string, unknown> {
  const own = new Map<string, unknown>();
  const merged: [string, unknown][][] = [];
  for (const pair of pairs) {
    const [key, value, offset] = [convert(pair.key), convert(pair.value), pair.key.range[0]];
    if (typeof key === "object") {
      throw new ParseError("a key must be text. Is this a template that was never filled in?", offset);
    }
    if (key === MERGE_KEY) {
      for (const part of [value].flat()) {
        if (typeof part !== "object" || part === null || Array.isArray(part)) {
          throw new ParseError(`${MERGE_KEY} takes keys and values, or a list of them`, offset);
        }
        merged.push(Object.entries(part));
      }
    } else if (own.has(String(key))) {
      throw new ParseError(`the key ${show(key)} is given twice. Is a "- " missing before a new entry?`, offset);
    } else own.set(String(key), value);
  }
  // Of merged keys the earliest wins.
  return Object.fromEntries([...merged.reverse().flat(), ...own]);
}

/** The library makes an Error for every fault, and a file can hold a million. */
function withoutStackTraces<T>(work: () => T): T {
  const limit = Error.stackTraceLimit;
  Error.stackTraceLimit = 0;
  try {
    return work();
  } finally {
    Error.stackTraceLimit = limit;
  }
}

function composeRoot(text: string, hideValues: boolean): ParsedNode {
  let root: ParsedNode | undefined;
  const composer = new Composer({ uniqueKeys: false, merge: false, schema: "core", resolveKnownTags: false });
  for (const document of composer.compose(tokensOf(text, hideValues))) {
    const [fault] = [...document.errors, ...document.warnings.filter(({ code }) => code === "TAG_RESOLVE_FAILED")];
    if (fault !== undefined) {
      const cause = hideValues ? fault.code.toLowerCase().replaceAll("_", " ") : fault.message;
      throw yamlSyntaxError(text, cause, fault.pos[0]);
    }
    const { contents } = document;
    if (contents === null || (isScalar(contents) && contents.value === null)) continue;
    if (root !== undefined)
      throw new ParseError("a second document starts here; there may be only one", contents.range[0]);
    root = contents;
  }
  if (root === undefined) throw new EmptyDocument();
  return root;
}

function* tokensOf(text: string, hideValues: boolean): Generator<CST.Token> {
  const parser = new Parser();
  let count = 0;
  for (const lexeme of new Lexer().lex(text)) {
    if (++count > MAX_TOKENS) throw new ParseError(`it holds more than ${MAX_TOKENS.toLocaleString("en")} YAML tokens`);
    for (const token of parser.next(lexeme)) {
      if (token.type === "error")
        throw yamlSyntaxError(text, hideValues ? "unexpected token" : token.message, token.offset);
      yield token;
    }
    // Beside the open collections, the stack holds the document and the current scalar.
    if (parser.stack.length > MAX_DEPTH + 2) throw nestedTooDeeply(parser.offset);
  }
  yield* parser.end();
}
