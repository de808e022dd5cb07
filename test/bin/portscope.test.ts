import assert from "node:assert/strict";
import { chmodSync, cpSync, mkdirSync, symlinkSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { VERSION } from "../../lib/version.ts";
import { output, PORTSCOPE, run } from "../support/processes.ts";
import { scratch } from "../support/scratch.ts";

describe("the portscope command", () => {
  it("runs through a chain of symlinks, in a folder with a space in its name", async () => {
    const folder = join(scratch(), "my bin");
    mkdirSync(folder);
    symlinkSync(relative(folder, PORTSCOPE), join(folder, "first"));
    symlinkSync("first", join(folder, "portscope"));
    assert.equal(await output(["./portscope", "--version"], { cwd: folder }), `${VERSION}\n`);
  });

  it("runs as a Node program too", async () => {
    assert.equal(await output([process.execPath, PORTSCOPE, "--version"]), `${VERSION}\n`);
  });

  it("needs nothing on the PATH but Node, and passes every argument as it came", async () => {
    const args = ["--audit", "--policy", "my * $policy", ""];
    const folder = scratch({ node: '#!/bin/sh\nprintf "%s\\n" "$@"\n' });
    chmodSync(join(folder, "node"), 0o755);
    const printed = await output([PORTSCOPE, ...args], { env: { PATH: folder } });
    // A host whose SELinux policy denies execmem adds that flag.
    assert.equal(printed.replace("--jitless\n", ""), ["--", PORTSCOPE, ...args, ""].join("\n"));
  });

  it("exits 2, and says why, when there is no Node", async () => {
    const { code, stderr } = await run([PORTSCOPE, "--audit"], { env: { PATH: scratch() } });
    assert.equal(code, 2);
    assert.match(stderr, /Node\.js .* must be on the PATH/);
  });

  it("exits 2, and says why, on an old Node", async () => {
    const pretend = 'Object.defineProperty(process.versions, "node", { value: "20.18.3" })';
    const preload = join(scratch({ "old.cjs": pretend }), "old.cjs");
    const { code, stderr } = await run([process.execPath, "--require", preload, PORTSCOPE, "--version"]);
    assert.equal(code, 2);
    assert.match(stderr, /20\.19 or later is needed/);
  });

  it("exits 2, with no stack trace, in a checkout that is not built", async () => {
    const checkout = scratch();
    cpSync(dirname(PORTSCOPE), join(checkout, "bin"), { recursive: true });
    const { code, stderr } = await run([join(checkout, "bin/portscope"), "--audit"]);
    assert.equal(code, 2);
    assert.match(stderr, /run npm install\.\n$/);
    assert.doesNotMatch(stderr, /^ +at /m);
  });
});
