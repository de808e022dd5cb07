import fc from "fast-check";

const DEBRIS = [
  "",
  " ",
  "\n",
  '"',
  "\\",
  "!",
  "-",
  ":",
  ",",
  "/",
  "0",
  "-1",
  "99999999999999999999999",
  "[",
  "]",
  "{",
  "}",
  "null",
  "\0",
];

/** The text with a few pieces cut out, repeated or replaced. */
export function damaged(text) {
  const edit = fc.record({
    at: fc.noBias(fc.nat(text.length)),
    length: fc.nat(12),
    insert: fc.option(fc.constantFrom(...DEBRIS)),
  });
  return fc
    .array(edit, { minLength: 1, maxLength: 4 })
    .map((edits) =>
      edits.reduce(
        (result, { at, length, insert }) =>
          result.slice(0, at) + (insert ?? result.slice(at, at + length).repeat(2)) + result.slice(at + length),
        text,
      ),
    );
}

function placesIn(value, path = []) {
  const inner = typeof value === "object" && value !== null ? Object.keys(value) : [];
  return [path, ...inner.flatMap((key) => placesIn(value[key], [...path, key]))];
}

/** The value with a few of its parts replaced by other parts of it, or by junk. */
export function reshuffled(value) {
  const place = fc.noBias(fc.constantFrom(...placesIn(value).slice(1)));
  const at = (root, path) => path.reduce((inner, key) => inner?.[key], root);
  const replacement = fc.oneof(
    place.map((path) => at(value, path)),
    fc.jsonValue({ maxDepth: 1 }),
    fc.constant(undefined),
  );
  return fc.array(fc.tuple(place, replacement), { minLength: 1, maxLength: 4 }).map((edits) => {
    const result = structuredClone(value);
    for (const [path, other] of edits) {
      const parent = at(result, path.slice(0, -1));
      if (typeof parent === "object" && parent !== null) parent[path.at(-1)] = structuredClone(other);
    }
    return result;
  });
}
