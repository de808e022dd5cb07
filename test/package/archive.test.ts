import assert from "node:assert/strict";
import { readFileSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { output, PROJECT } from "../support/processes.ts";
import { scratch } from "../support/scratch.ts";
import { assertAudits, assertHasKoffi, npm } from "./checkout.ts";

describe("the archive", () => {
  let archive = "";
  let unpacked = "";

  before(async () => {
    archive = (await npm(PROJECT, "run", "--silent", "dist", "--", scratch())).trim();
    const folder = scratch();
    await output(["tar", "-xf", archive, "-C", folder]);
    unpacked = join(folder, "portscope");
  });

  it("matches its checksum", async () => {
    assert.match(await output(["sha256sum", "--check", `${archive}.sha256`], { cwd: dirname(archive) }), /: OK$/m);
  });

  it("runs with nothing at all on the PATH", async () => {
    await assertAudits([join(unpacked, "bin/portscope")], { env: { PATH: scratch() } });
    await assertHasKoffi(join(unpacked, "runtime/bin/node"), unpacked);
  });

  it("runs through a symlink, with no Node on the PATH", async () => {
    const bin = scratch();
    symlinkSync(join(unpacked, "bin/portscope"), join(bin, "portscope"));
    symlinkSync((await output(["sh", "-c", "command -v readlink"])).trim(), join(bin, "readlink"));
    await assertAudits(["portscope"], { env: { PATH: bin } });
  });

  it("carries the licence of Node and of every library", () => {
    const read = (path) => readFileSync(join(unpacked, path), "utf8");
    assert.match(read("runtime/LICENSE"), /Node\.js is licensed/);
    assert.match(read("node_modules/koffi/LICENSE.txt"), /MIT/);
    const { koffi: _besideTheBundle, ...bundled } = JSON.parse(read("package.json")).dependencies;
    for (const library of Object.keys(bundled)) {
      assert.ok(read("dist/THIRD-PARTY-LICENSES.txt").includes(`== ${library} `), `${library} is not in the bundle`);
    }
  });
});
