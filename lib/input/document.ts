import { createReadStream } from "node:fs";
import { open, stat } from "node:fs/promises";
import type * as z from "zod";
import { codeOf, InputError, messageOf } from "../errors.ts";
import { checkInput } from "../output-guard.ts";
import { escapeInvisible } from "../text.ts";
import { formatPath, mistakesIn } from "./issues.ts";
import { EmptyDocument, type Parsed, ParseError } from "./parsed.ts";
import { decodeText, lineFinder, readBytes } from "./text.ts";

export const MEBIBYTE = 1024 * 1024;
const MOST_MISTAKES_SHOWN = 10;
const LARGE_TEXT = 100_000;
const LEAST_CONDENSED_BYTES = 16 * MEBIBYTE;

const READ_FAILURES: Readonly<Record<string, string>> = {
  ENOENT: "there is no such file",
  EACCES: "permission denied",
  EISDIR: "it is a directory",
};

export interface DocumentOptions {
  /** For messages: "policy", "snapshot". */
  readonly what: string;
  readonly maxBytes: number;
  /** `yaml` reads JSON too. `json` is far faster, and does not load the YAML library. */
  readonly format: "yaml" | "json";
  /** JSON only: in a large file, what recurs becomes one object and counts once towards `maxBytes`. */
  readonly condenses?: boolean;
  /** YAML only: numbers and booleans reach the schema as they are written. */
  readonly scalarsAsText?: boolean;
  /** For a file that holds secrets: messages name keys, never values. */
  readonly hideValues?: boolean;
  /** An empty file reaches the schema as null. */
  readonly mayBeEmpty?: boolean;
  /** It is read because it is about to be replaced, so it may be the output file. */
  readonly isOwnOutput?: boolean;
}

type Limits = Pick<DocumentOptions, "what" | "maxBytes" | "isOwnOutput">;

export interface LocatedDocument<T> {
  readonly value: T;
  /** Missing for a file that was condensed. */
  readonly text?: string | undefined;
  lineOf(path: readonly PropertyKey[]): number;
}

/** Reads and validates a file that a user gave us. Whatever is wrong is an InputError: `file:line: key: what`. */
export async function readDocument<T>(path: string, schema: z.ZodType<T>, options: DocumentOptions): Promise<T> {
  return (await readLocatedDocument(path, schema, options)).value;
}

export async function readLocatedDocument<T>(
  path: string,
  schema: z.ZodType<T>,
  options: DocumentOptions,
): Promise<LocatedDocument<T>> {
  const { parsed, text, lineAt, isLarge } = await parseFile(path, options);
  const lineOf = (keys: readonly PropertyKey[]): number => lineAt(parsed.offsetOf(keys));
  // A large file can hold millions of mistakes, and zod would gather them all.
  const context = { reportInput: true, abortEarly: isLarge };
  const result = schema.safeParse(parsed.value, context);
  if (result.success) return { value: result.data, text, lineOf };

  const lines: string[] = [];
  for (const mistake of mistakesIn(result.error.issues, schema, options.hideValues ?? false)) {
    if (lines.length === MOST_MISTAKES_SHOWN) {
      lines.push(`${path}: and more mistakes after these`);
      break;
    }
    const place = [path, lineOf(mistake.path)].filter(Boolean).join(":");
    const keys = options.hideValues ? withoutStrayText(mistake.path, parsed.value) : mistake.path;
    lines.push(`${place}: ${formatPath(keys) || `the ${options.what}`}: ${mistake.text}`);
  }
  throw new InputError(
    [`${path} is not a valid ${options.what}:`, ...lines].map((line) => escapeInvisible(line)).join("\n"),
  );
}

/** A typing mistake can turn a password into a key: one that has no value, or that is no plain name. */
function withoutStrayText([key, ...rest]: readonly PropertyKey[], parent: unknown): PropertyKey[] {
  if (key === undefined) return [];
  const value: unknown = Reflect.get(Object(parent), key);
  const isName = value !== null && /^[\w.@-]{1,40}$/.test(String(key));
  return isName ? [key, ...withoutStrayText(rest, value)] : [];
}

/** A file in UTF-16 has a zero among its first bytes, and is read whole. */
async function isLargeUtf8File(path: string): Promise<boolean> {
  if ((await stat(path)).size < LEAST_CONDENSED_BYTES) return false;
  const file = await open(path);
  const { buffer } = await file.read(Buffer.alloc(4)).finally(() => file.close());
  return !buffer.includes(0);
}

interface Refusals {
  refusal(cause: string, place?: string): InputError;
  cannotRead(error: unknown): never;
  readonly tooLarge: string;
}

function refusals(path: string, { what, maxBytes }: Limits): Refusals {
  const refusal = (cause: string, place = path): InputError =>
    new InputError(escapeInvisible(`${place}: cannot read the ${what}: ${cause}`));
  const cannotRead = (error: unknown): never => {
    throw refusal(READ_FAILURES[codeOf(error) ?? ""] ?? messageOf(error));
  };
  return { refusal, cannotRead, tooLarge: `it is larger than the limit of ${formatSize(maxBytes)}` };
}

async function parseFile(
  path: string,
  { format, condenses = false, scalarsAsText = false, mayBeEmpty, hideValues, ...limits }: DocumentOptions,
): Promise<{ parsed: Parsed; text?: string; lineAt: (offset: number) => number; isLarge: boolean }> {
  const { refusal, cannotRead, tooLarge } = refusals(path, limits);
  if (condenses && (await isLargeUtf8File(path).catch(cannotRead))) {
    if (!limits.isOwnOutput) checkInput(path);
    const { parseCondensing } = await import("./condense.ts");
    const stream = createReadStream(path, { highWaterMark: MEBIBYTE });
    const result = await parseCondensing(stream, limits.maxBytes).catch(cannotRead);
    if (result === undefined) throw refusal(`${tooLarge}, even without what recurs in it`);
    return { parsed: { ...result, offsetOf: () => 0 }, lineAt: () => 0, isLarge: true };
  }
  return readAndParse(path, limits, async (text) => {
    try {
      if (!/\S/.test(text)) throw new EmptyDocument();
      const parsed =
        format === "json"
          ? (await import("./json.ts")).parseJson(text)
          : (await import("./yaml.ts")).parseYaml(text, scalarsAsText, hideValues);
      return { parsed, text, lineAt: lineFinder(text), isLarge: text.length > LARGE_TEXT };
    } catch (error) {
      if (!mayBeEmpty || !(error instanceof EmptyDocument)) throw error;
      return { parsed: { value: null, offsetOf: () => 0 }, lineAt: () => 1, isLarge: false };
    }
  });
}

/** Gives a file's text to `parse`. A file that cannot be read, and a ParseError, become an InputError that says where. */
export async function readAndParse<T>(
  path: string,
  limits: Limits,
  parse: (text: string) => T | Promise<T>,
  read = readBytes,
): Promise<T> {
  const { refusal, cannotRead, tooLarge } = refusals(path, limits);
  if (!limits.isOwnOutput) checkInput(path === "-" ? "/dev/stdin" : path);
  const bytes = await read(path, limits.maxBytes).catch(cannotRead);
  if (bytes === undefined) throw refusal(tooLarge);
  let text = "";
  try {
    text = decodeText(bytes);
    return await parse(text);
  } catch (error) {
    if (!(error instanceof ParseError)) throw error;
    throw refusal(error.message, error.offset === undefined ? path : `${path}:${lineFinder(text)(error.offset)}`);
  }
}

function formatSize(bytes: number): string {
  return bytes >= MEBIBYTE ? `${bytes / MEBIBYTE} MiB` : `${bytes / 1024} KiB`;
}
