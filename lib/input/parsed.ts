export const MAX_DEPTH = 64;

/** A file's content before validation. */
export interface Parsed {
  readonly value: unknown;
  /** Where the value at `path` is written, or else the nearest thing around it that is. */
  offsetOf(path: readonly PropertyKey[]): number;
}

/** The text is not a document that we can read. */
export class ParseError extends Error {
  readonly offset: number | undefined;

  constructor(message: string, offset?: number) {
    super(message);
    this.offset = offset;
  }
}

/** It has nothing but white space and comments. */
export class EmptyDocument extends ParseError {
  constructor() {
    super("it is empty");
  }
}

export function nestedTooDeeply(offset: number): ParseError {
  return new ParseError(`it is nested more than ${MAX_DEPTH} levels deep`, offset);
}

/** Mistakes that come from pasting. A parser reports these far from their cause, or not by name. */
const PASTING_MISTAKES: readonly (readonly [RegExp, string])[] = [
  [/^```/m, "remove the lines of backticks around it"],
  [/^ *\/\//m, "a comment starts with #, not //"],
  [/(?:^ *|[:-])\u00a0/m, "a no-break space stands where a plain space must"],
];

export function yamlSyntaxError(text: string, message: string, offset: number): ParseError {
  const [pattern, cause = message.slice(0, 160)] = PASTING_MISTAKES.find(([slip]) => slip.test(text)) ?? [];
  return new ParseError(`it is not YAML or JSON: ${cause}`, pattern ? text.search(pattern) : offset);
}
