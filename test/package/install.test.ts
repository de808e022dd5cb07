import assert from "node:assert/strict";
import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { scratch } from "../support/scratch.ts";
import { assertAudits, assertHasKoffi, freshClone, npm } from "./checkout.ts";

const SHIPPED = [
  "schemas/policy.schema.json",
  "schemas/report.schema.json",
  "daemonset.yaml",
  "deploy/systemd/portscope.service",
  "dist/THIRD-PARTY-LICENSES.txt",
];

/** Installs `source` globally, and checks the result once the clone that it came from is gone. */
async function assertInstalls(clone, ...source) {
  const prefix = scratch();
  await npm(prefix, "install", "--global", "--prefix", prefix, ...source);
  rmSync(clone, { recursive: true });
  const installed = join(prefix, "lib/node_modules/portscope");
  await assertAudits([join(prefix, "bin/portscope")], { cwd: "/" });
  await assertHasKoffi(process.execPath, installed);
  assert.deepEqual(
    SHIPPED.filter((path) => !existsSync(join(installed, path))),
    [],
  );
}

describe("the npm package", () => {
  it("installs from npm pack in a fresh clone", async () => {
    const clone = await freshClone();
    await assertInstalls(clone, join(clone, (await npm(clone, "pack", "--silent")).trim()));
  });

  it("installs from a git URL", async () => {
    const clone = await freshClone();
    await assertInstalls(clone, "--install-links", `git+${pathToFileURL(clone)}`);
  });
});
