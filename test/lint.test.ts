import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { posix, resolve } from "node:path";
import { ORDER } from "../scripts/import-order.mjs";
import { scratch } from "./support/scratch.ts";

const SETTINGS = ["biome.json", "scripts/import-order.json", "scripts/no-module-state.grit"];

/** Lints `files` under the project's own settings, and gives those that break `rule`. */
function refusedBy(rule, files) {
  const cwd = scratch({ ...files, ...Object.fromEntries(SETTINGS.map((path) => [path, readFileSync(path)])) });
  const flags = ["lint", "--vcs-enabled=false", "--reporter=github", "--max-diagnostics=none"];
  const { stdout } = spawnSync(resolve("node_modules/.bin/biome"), flags, { cwd, encoding: "utf8" });
  const errors = [...stdout.matchAll(/^::error title=([^,]+),file=([^,]+),/gm)];
  return errors.flatMap(([, title, file]) => (title.endsWith(rule) ? [file.replace(`${cwd}/`, "")] : [])).sort();
}

describe("the direction of imports", () => {
  it("is set for every folder", () => {
    const entries = readdirSync("agent", { withFileTypes: true });
    const folders = entries.filter((entry) => entry.isDirectory()).map(({ name }) => `agent/${name}`);
    const unlisted = ["lib", "collectors", ...folders].filter((folder) => !ORDER.includes(folder));
    assert.deepEqual(unlisted, [], "Add each to the list in scripts/import-order.mjs, and run that script.");
    assert.deepEqual(
      entries.filter((entry) => entry.isFile()).map(({ name }) => name),
      ["main.ts"],
    );
  });

  it("refuses every import of a later folder, however it is written, and no other", () => {
    const forms = {
      value: (path) => `export { a } from "${path}";`,
      type: (path) => `import type { A } from "${path}";\nexport type B = A[];`,
      dynamic: (path) => `await import("${path}");`,
    };
    const cases = ORDER.flatMap((from, rank) =>
      ORDER.flatMap((to, other) =>
        Object.entries(forms).map(([name, form]) => ({
          file: `${from}/deep/${name}-${other}.ts`,
          text: form(posix.relative(`${from}/deep`, `${to}/a.ts`)),
          isWrong: other > rank,
        })),
      ),
    );
    const refused = refusedBy("noRestrictedImports", Object.fromEntries(cases.map(({ file, text }) => [file, text])));
    assert.deepEqual(refused, cases.flatMap(({ file, isWrong }) => (isWrong ? [file] : [])).sort());
  });
});

describe("state in a module under agent/", () => {
  const refused = (texts) =>
    refusedBy("plugin", Object.fromEntries(texts.map((text, index) => [`agent/walk/${index}.ts`, text]))).length;

  it("is refused", () => {
    const texts = [
      "let last: string | undefined;",
      "export let count = 0;",
      "const seen = new WeakMap<object, readonly string[]>();",
      "const seen: Set<string> = new Set();",
      "const log: string[] = [];",
      "const byName: Record<string, number> = {};",
      "export const square = memoized((n: number) => n * n);",
    ];
    assert.equal(refused(texts), texts.length);
  });

  it("is not seen in constants, or in what a function makes", () => {
    const texts = [
      'const KINDS = new Set(["a"]);',
      "const NONE: readonly never[] = [];",
      "export function create() { let n = 0; const seen = new Map(); return () => seen.set(n++, 1); }",
      "export const create = () => { let n = 0; return () => n++; };",
    ];
    assert.equal(refused(texts), 0);
  });
});
