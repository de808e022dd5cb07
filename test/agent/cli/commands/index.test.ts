import assert from "node:assert/strict";
import { build } from "esbuild";

describe("the list of commands", () => {
  it("loads no library and no audit until a command runs", async () => {
    const entry = "agent/cli/run.ts";
    const options = { bundle: true, write: false, metafile: true, packages: "external", platform: "node" } as const;
    const { inputs } = (await build({ ...options, format: "esm", entryPoints: [entry] })).metafile;
    const loaded = new Set([entry]);
    for (const file of loaded) {
      for (const { path, kind } of inputs[file]?.imports ?? []) if (kind === "import-statement") loaded.add(path);
    }
    assert.ok(loaded.has("agent/cli/commands/fleet.ts"));
    const heavy = /^(agent\/(audit|daemon|exposure|server|walk)\/|(express|pino|prom-client|yaml|yargs|zod)$)/;
    assert.deepEqual(
      [...loaded].filter((path) => heavy.test(path)),
      [],
    );
  });
});
