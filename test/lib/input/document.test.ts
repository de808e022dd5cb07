import assert from "node:assert/strict";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import * as z from "zod";
import { InputError } from "../../../lib/errors.ts";
import { readDocument, readLocatedDocument } from "../../../lib/input/document.ts";
import { parseJson } from "../../../lib/input/json.ts";
import { nearest } from "../../../lib/input/nearest.ts";
import { ParseError } from "../../../lib/input/parsed.ts";
import { decodeText, lineFinder } from "../../../lib/input/text.ts";
import { parseYaml } from "../../../lib/input/yaml.ts";
import { scratch } from "../../support/scratch.ts";

const schema = z.strictObject({ name: z.string(), items: z.array(z.strictObject({ port: z.int() })).optional() });
const fileOf = (content) => join(scratch({ file: content }), "file");
const optionsOf = (format, options = {}) => ({ what: "thing", maxBytes: 1 << 24, format, ...options });
const read = (content, format, options = {}, shape = schema) =>
  readDocument(fileOf(content), shape, optionsOf(format, options));

async function refusal(...args) {
  const error = await read(...args).then(assert.fail, (thrown) => thrown);
  assert.ok(error instanceof InputError, error.stack);
  return error.message.replaceAll(/^\S*\/file/gm, "file");
}

describe("readDocument", () => {
  for (const format of ["json", "yaml"]) {
    describe(format, () => {
      const text = '{\n"name":\n"Zoë"\n}\n';
      const encodings = {
        "UTF-8": Buffer.from(text),
        "a byte-order mark": Buffer.from(`\uFEFF${text}`),
        CRLF: Buffer.from(text.replaceAll("\n", "\r\n")),
        "CR alone": Buffer.from(text.replaceAll("\n", "\r")),
        "UTF-16LE": Buffer.from(`\uFEFF${text}`, "utf16le"),
        "UTF-16BE": Buffer.from(`\uFEFF${text}`, "utf16le").swap16(),
        "UTF-16LE with no mark": Buffer.from(text, "utf16le"),
        "UTF-16BE with no mark": Buffer.from(text, "utf16le").swap16(),
        "Windows-1252": Buffer.from(text, "latin1"),
      };
      for (const [name, bytes] of Object.entries(encodings)) {
        it(`reads ${name}`, async () => assert.deepEqual(await read(bytes, format), { name: "Zoë" }));
      }

      it("reads Windows-1252's quotes, dash and euro sign", async () => {
        const bytes = Buffer.from('{"name": "\x93\x80 5\x94 \x96 Zo\xeb\x92s"}', "latin1");
        assert.deepEqual(await read(bytes, format), { name: "“€ 5” – Zoë’s" });
      });

      it("names the line, key and value of each mistake, and the nearest key", async () => {
        const text = '{\n"name": "a,\\"[",\n"items": [\n{"port": 1},\n{"prot": 2},\n{\n"port": "three"}]}';
        assert.deepEqual((await refusal(text, format)).split("\n"), [
          "file is not a valid thing:",
          'file:5: items[1].prot: unknown key. Did you mean "port"?',
          "file:5: items[1].port: is missing",
          'file:7: items[2].port: expected a number, found "three"',
        ]);
      });

      it("lists the keys when none is near", async () => {
        assert.match(
          await refusal('{"name": "", "zzz": 1}', format),
          /zzz: unknown key. The keys here are name, items/,
        );
      });

      it("keeps values out of messages on request", async () => {
        assert.doesNotMatch(await refusal('{"name": "", "items": "hunter2"}', format, { hideValues: true }), /hunter2/);
      });

      it("lets no control character into a message", async () => {
        const message = await refusal('{"name": "", "\\u001b[2J\\n": 1, "items": "\\u202e\\u009b"}', format);
        assert.equal(message.split("\n").length, 3);
        assert.doesNotMatch(message.replaceAll("\n", ""), /\p{C}/u);
      });

      it("refuses what is empty, binary, compressed, too large or too deep", async () => {
        assert.equal(await refusal(" \n", format), "file: cannot read the thing: it is empty");
        assert.match(await refusal(Buffer.from([1, 2, 0, 3]), format), /not text/);
        assert.match(await refusal(gzipSync("{}"), format), /gunzip/);
        assert.match(await refusal("x".repeat(2049), format, { maxBytes: 2048 }), /larger than the limit of 2 KiB/);
        assert.match(await refusal("[".repeat(1_000_000), format), /^file:1: .*nested more than 64 levels/);
      });

      it("reads nesting up to the limit and no further", async () => {
        const nested = (depth) => `${"[".repeat(depth)}1${"]".repeat(depth)}`;
        assert.equal((await read(nested(64), format, {}, z.unknown())).flat(64)[0], 1);
        assert.match(await refusal(nested(65), format, {}, z.unknown()), /nested/);
      });

      it("stops at the first of a large file's mistakes", async () => {
        const message = await refusal(JSON.stringify({ name: "", items: Array(30_000).fill("port") }), format);
        assert.equal(message.split("\n").length, 2);
      });

      it("shows ten of a small file's mistakes", async () => {
        const message = await refusal(JSON.stringify({ name: "", items: Array(30).fill(1) }), format);
        assert.match(message, /items\[9\].*\nfile: and more mistakes after these$/);
      });
    });
  }

  it("says why a file cannot be opened, and stops reading an endless one", async () => {
    const options = optionsOf("json", { maxBytes: 1 << 20 });
    await assert.rejects(readDocument(join(scratch(), "none"), schema, options), /none: .*there is no such file/);
    await assert.rejects(readDocument(scratch(), schema, options), /it is a directory/);
    await assert.rejects(readDocument("/dev/zero", schema, options), /larger than the limit of 1 MiB/);
  });

  it("places JSON's syntax errors", async () => {
    assert.match(await refusal('{\n"name": "a",\n}', "json"), /^file:3: .*not JSON/);
    assert.match(await refusal('{\n"name": "a",\n"items": [1,\n2, oops,\n3]}\n\n\n', "json"), /^file:4: .*not JSON/);
    assert.match(await refusal('{\n"name": "a', "json"), /^file:2: .*cut short/);
    assert.match(await refusal('{\n"name": "a"\n"items": []}', "json"), /^file:3: .*comma expected/);
    assert.match(await refusal('{\n// why\n"name": "a"}', "json"), /^file:2: .*comment/);
    for (const end of ["[1,", '{"a":', "[1.", '["\\u00']) {
      assert.match(await refusal(end, "json"), /cut short/, end);
    }
  });

  it("refuses JSON with millions of values before it parses it", async () => {
    assert.match(await refusal(`[${"1,".repeat(5_000_001)}`, "json"), /more than 5,000,000 values/);
  });

  describe("YAML", () => {
    const anything = (text, options = {}) => read(text, "yaml", options, z.unknown());

    it("follows anchors and merge keys, however often", async () => {
      const value = await anything(
        `a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 3, <<: [*a, *b]}\nd: [${"*a,".repeat(500)}]`,
      );
      assert.deepEqual(value.c, { x: 3, y: 1, z: 2 });
      assert.equal(value.d.length, 500);
    });

    it("places a mistake behind an alias at its anchor", async () => {
      const { lineOf } = await readLocatedDocument(
        fileOf("a: &a\n  x: 1\n  y: 2\nb: *a"),
        z.unknown(),
        optionsOf("yaml"),
      );
      assert.deepEqual([lineOf(["b"]), lineOf(["b", "y"]), lineOf(["a", "x"])], [4, 3, 2]);
    });

    it("keeps scalars as they are written, on request", async () => {
      assert.deepEqual(await anything("[1.10, true, 0x10, ~]", { scalarsAsText: true }), [
        "1.10",
        "true",
        "0x10",
        null,
      ]);
      assert.deepEqual(await anything("[1.10, true]"), [1.1, true]);
    });

    it("takes __proto__ for a key like any other", async () => {
      assert.deepEqual(Object.keys(await anything("__proto__: {polluted: 1}")), ["__proto__"]);
    });

    it("keeps control characters as they are", async () => {
      const text = "it\u00e2\u0080\u0099s \u001b\uffff";
      assert.deepEqual(await anything(`a: ${text}\nb: "${text}"`), { a: text, b: text });
    });

    it("ignores empty documents", async () => assert.deepEqual(await anything("---\na: 1\n---\n# end\n"), { a: 1 }));

    const laughs = Array.from({ length: 30 }, (_, i) => `a${i + 1}: &a${i + 1} [${`*a${i},`.repeat(9)}]`).join("\n");
    const refused = [
      ["aliases that multiply", `a0: &a0 x\n${laughs}`, /too large.*aliases written out/],
      ["a long text that is aliased often", `a: &a ${"x".repeat(1e6)}\nb: [${"*a,".repeat(40)}]`, /too large/],
      ["an alias inside its anchor", "a: &a [*a]", /inside its own anchor/],
      ["a bare glob", "a: 1\nb: *.example", /^file:2: .*Quote text that starts with \*/],
      ["a key given twice", "a: 1\nb: 2\na: 3", /^file:3: .*"a" is given twice/],
      ["a second document", "a: 1\n---\nb: 2", /^file:3: .*second document/],
      ["a tab for indentation", "a:\n\tb: 1", /^file:2: .*tab characters/],
      ["a Markdown fence", "```yaml\na: 1\nb: 2\n```", /^file:1: .*backticks/],
      ["a // comment", '// note\n{\n"a": 1\n}', /^file:1: .*starts with #/],
      ["a no-break space", "a: 1\nb:\u00a02\nc: 3", /^file:2: .*no-break space/],
      ["a tag", "a: !vault x", /^file:1: .*!vault/],
      ["a template", "a: {{ value }}", /never rendered/],
      ["deep block nesting", "- ".repeat(100_000), /nested more than 64/],
      ["comments alone", "# nothing\n", /it is empty/],
      ["a quote that swallows the next entry", "- a: 'x\n- b: y'", /^file:1: .*not closed/],
    ];
    for (const [name, text, expected] of refused) {
      it(`refuses ${name}`, async () => assert.match(await refusal(text, "yaml"), expected));
    }
  });
});

describe("nearest", () => {
  it("forgives case, separators, swaps and plurals, and nothing far off", () => {
    const keys = ["ports", "protocol", "nodePorts", "from", "approver"];
    const typed = ["port", "Protcol", "node_ports", "form", "approved", "banana", ""];
    assert.deepEqual(
      typed.map((word) => nearest(word, keys)),
      ["ports", "protocol", "nodePorts", "from", "approver", undefined, undefined],
    );
  });
});

describe("the readers, fuzzed", () => {
  const pieces = [
    ..."[]{},:-?\"'\\#|>!%@ \n\t",
    "&a",
    "*a",
    "<<",
    "---",
    ": ",
    "- ",
    "!!set",
    "!!binary ",
    "x",
    "1",
    "null",
  ];
  const texts = fc.oneof(
    fc.json(),
    fc.string({ unit: "binary" }),
    fc.array(fc.constantFrom(...pieces), { maxLength: 30 }).map((parts) => parts.join("")),
  );
  const paths = fc.array(fc.oneof(fc.nat(2), fc.constantFrom("x", "")), { maxLength: 3 });
  const givesValueOrParseError = (work) => {
    try {
      work();
    } catch (error) {
      assert.ok(error instanceof ParseError, error);
    }
  };

  it("give a value or their own error", () => {
    const property = fc.property(texts, paths, fc.uint8Array(), (text, path, bytes) => {
      givesValueOrParseError(() => parseJson(text).offsetOf(path));
      givesValueOrParseError(() => parseYaml(text, true).offsetOf(path));
      givesValueOrParseError(() => decodeText(Buffer.from(bytes)));
    });
    fc.assert(property, { seed: 7, numRuns: 5000 });
  });

  it("find any key of any JSON object", () => {
    const property = fc.property(fc.dictionary(fc.string(), fc.jsonValue()), (object) => {
      const text = JSON.stringify([0, object], null, 1);
      for (const key of Object.keys(object)) {
        assert.ok(text.startsWith(`\n  ${JSON.stringify(key)}:`, parseJson(text).offsetOf([1, key]) - 3));
      }
    });
    fc.assert(property, { seed: 7, numRuns: 300 });
  });

  it("count lines in any order", () => {
    const property = fc.property(
      fc.string({ unit: fc.constantFrom("a", "\n") }),
      fc.array(fc.nat(12)),
      (text, offsets) => {
        const expected = offsets.map((offset) => text.slice(0, offset).split("\n").length);
        assert.deepEqual(offsets.map(lineFinder(text)), expected);
      },
    );
    fc.assert(property, { seed: 7, numRuns: 1000 });
  });
});
