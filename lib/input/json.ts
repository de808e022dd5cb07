import { type JSONPath, printParseErrorCode, visit } from "jsonc-parser";
import { closingQuote } from "../text.ts";
import { MAX_DEPTH, nestedTooDeeply, type Parsed, ParseError } from "./parsed.ts";
import { shown } from "./shown.ts";

/** A report of 20,000 ports holds about a million. */
const MAX_VALUES = 5_000_000;
const SHORT_TEXT = 2 ** 20;

const [QUOTE, COMMA] = [0x22, 0x2c];
const isOpening = (code: number): boolean => code === 0x5b || code === 0x7b;
const isClosing = (code: number): boolean => code === 0x5d || code === 0x7d;

/** For the large files that programs write. Places are looked up only when there is an error to report. */
export function parseJson(text: string): Parsed {
  // A short text cannot hold too many values, and its depth is quicker to tell once it is parsed.
  if (text.length > SHORT_TEXT) checkLimits(text);
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    checkLimits(text);
    throw syntaxError(text);
  }
  if (text.length <= SHORT_TEXT && isDeeperThan(value, MAX_DEPTH)) checkLimits(text);
  return { value, offsetOf: (path) => offsetOf(text, path) };
}

function isDeeperThan(value: unknown, depth: number): boolean {
  if (typeof value !== "object" || value === null) return false;
  if (depth === 0) return true;
  return (Array.isArray(value) ? value : Object.values(value)).some((member) => isDeeperThan(member, depth - 1));
}

/** Before parsing, since JSON.parse cannot be stopped. It is several times faster than the library's scanner. */
function checkLimits(text: string): void {
  let depth = 0;
  let values = 0;
  for (let offset = 0; offset < text.length; offset++) {
    const code = text.charCodeAt(offset);
    if (code === QUOTE) offset = closingQuote(text, offset);
    else if (isClosing(code)) depth--;
    else if (code === COMMA || isOpening(code)) {
      if (code !== COMMA && ++depth > MAX_DEPTH) throw nestedTooDeeply(offset);
      if (++values > MAX_VALUES) throw new ParseError(`it holds more than ${MAX_VALUES.toLocaleString("en")} values`);
    }
  }
}

/** Stops the library, which would read on to the end, at the first fault. */
function syntaxError(text: string): ParseError {
  const end = text.trimEnd().length;
  try {
    const onError = (code: number, offset: number, length: number): never => {
      const name = printParseErrorCode(code);
      if (offset >= end || (offset + length >= end && name.startsWith("UnexpectedEnd"))) {
        throw new ParseError("it is not JSON, or is cut short: it ends too soon", end);
      }
      const cause = name.replace(/\B(?=[A-Z])/g, " ").toLowerCase();
      throw new ParseError(`it is not JSON: ${cause} at ${shown(text.slice(offset, offset + length))}`, offset);
    };
    visit(text, { onError }, { disallowComments: true });
  } catch (error) {
    if (error instanceof ParseError) return error;
    throw error;
  }
  return new ParseError("it is not JSON");
}

/** Visits the text and builds no tree, which for a large report would take hundreds of megabytes. */
function offsetOf(text: string, path: readonly PropertyKey[]): number {
  let found = 0;
  /** False, which has the library skip a container's members, for what is not on the way to `path`. */
  const note = (offset: number, at: JSONPath, isKey = false): boolean => {
    const isOnTheWay = at.every((key, index) => key === path[index]);
    // A member of an object is where its key is.
    if (isOnTheWay && (isKey || typeof at.at(-1) !== "string")) found = offset;
    return isOnTheWay;
  };
  visit(text, {
    onObjectBegin: (offset, _length, _line, _column, at) => note(offset, at()),
    onArrayBegin: (offset, _length, _line, _column, at) => note(offset, at()),
    // Without these two, the library never stops skipping.
    onObjectEnd: () => {},
    onArrayEnd: () => {},
    onLiteralValue: (_value, offset, _length, _line, _column, at) => note(offset, at()),
    onObjectProperty: (key, offset, _length, _line, _column, at) => note(offset, [...at(), key], true),
  });
  return found;
}
