// One document, read strictly: a file that was written for portscope itself.
import { CORE_SCHEMA, FAILSAFE_SCHEMA, Type } from "js-yaml";
import { EmptyDocument, MAX_DEPTH, type Parsed, ParseError } from "./parsed.ts";
import { parseDocuments, TAGS } from "./yaml-stream.ts";

const MAX_VALUES = 500_000;
const CHARACTERS_PER_VALUE = 64;

const TYPED_SCALARS = CORE_SCHEMA.extend({ implicit: [TAGS.merge] });
const TEXT_SCALARS = FAILSAFE_SCHEMA.extend({
  implicit: [TAGS.null, TAGS.merge],
  explicit: ["int", "float", "bool"].map((name) => new Type(`tag:yaml.org,2002:${name}`, { kind: "scalar" })),
});

/**
 * The library refuses these, but text that was once saved in the wrong encoding has them, and a policy that holds such
 * text must still open. So each is parsed as a stand-in, mostly from the Private Use Area, and then put back.
 */
const CONTROLS = /[^\P{Cc}\t\n\r]|[\ufffe\uffff]/gu;
const standInFor = (control: string): string => String.fromCharCode(control.charCodeAt(0) ^ 0xf700);

/** Long text counts as several values, and so does text with commas, at which a schema may split it. */
function sizeOf(text: string): number {
  return Math.max(text.length / CHARACTERS_PER_VALUE, text.split(/[,;]/, MAX_VALUES + 1).length);
}

/**
 * YAML 1.2, and so JSON too, with merge keys. With `scalarsAsText`, no scalar becomes a number or a boolean.
 * With `hideValues`, no error quotes the text.
 */
export function parseYaml(text: string, scalarsAsText: boolean, hideValues = false): Parsed {
  const schema = scalarsAsText ? TEXT_SCALARS : TYPED_SCALARS;
  const dialect = { schema, isStrict: true, hideValues, maxValues: MAX_VALUES, maxDepth: MAX_DEPTH, sizeOf };
  let only: Parsed | undefined;
  const controls = new Set(text.match(CONTROLS));
  parseDocuments(text.replace(CONTROLS, standInFor), dialect, (document) => {
    if (document.value === null) return;
    if (only) throw new ParseError("a second document starts here; there may be only one", document.offsetOf([]));
    only = document;
  });
  if (only === undefined) throw new EmptyDocument();
  if (controls.size === 0) return only;
  let json = JSON.stringify(only.value);
  for (const control of controls) json = json.replaceAll(standInFor(control), JSON.stringify(control).slice(1, -1));
  return { ...only, value: JSON.parse(json) };
}
