import assert from "node:assert/strict";
import { cpSync, existsSync } from "node:fs";
import { join } from "node:path";
import { output, PROJECT, run } from "../support/processes.ts";
import { sceneSnapshot } from "../support/scenes.ts";
import { scratch } from "../support/scratch.ts";

const SNAPSHOT = join(scratch({ "node.json": sceneSnapshot("k134-iptables-default") }), "node.json");

/** A user's environment: none of what `npm run` sets for this checkout, nor its tools on the PATH. */
export const USER_ENV = {
  ...Object.fromEntries(
    Object.keys(process.env)
      .filter((name) => /^npm_(package_|lifecycle_|config_(local_|global_)?prefix)/.test(name))
      .map((name) => [name, undefined]),
  ),
  PATH: process.env.PATH.split(":")
    .filter((folder) => !folder.includes("node_modules/"))
    .join(":"),
  npm_config_prefer_offline: "true",
};

export const npm = (cwd, ...args) => output(["npm", ...args], { cwd, env: USER_ENV });

/** A new repository of the project's files as they are now, with nothing installed or built. */
export async function freshClone() {
  const folder = join(scratch(), "fresh clone");
  const listed = await output(["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"], {
    cwd: PROJECT,
  });
  for (const path of listed.split("\0").filter((path) => path && existsSync(join(PROJECT, path)))) {
    cpSync(join(PROJECT, path), join(folder, path));
  }
  const git = (...args) => output(["git", "-c", "user.name=test", "-c", "user.email=", ...args], { cwd: folder });
  await git("init", "--quiet");
  await git("add", ".");
  await git("commit", "--quiet", "--no-verify", "--no-gpg-sign", "--message=Test");
  return folder;
}

/** `command` audits a stored node. The report and the metrics together load most of the bundle. */
export async function assertAudits(command, options = {}) {
  const audit = (format) =>
    run([...command, "--audit", "--snapshot", SNAPSHOT, "--output", format], { env: USER_ENV, ...options });
  const { code, stdout, stderr } = await audit("json");
  assert.equal(code, 1, stderr);
  assert.ok(JSON.parse(stdout).ports.some(({ kind, port }) => kind === "nodeport" && port === 30080));
  assert.match((await audit("prometheus")).stdout, /^portscope_audit_complete 1$/m);
}

/** koffi is outside the bundle, and its native half is a package of its own. */
export async function assertHasKoffi(node, packageFolder) {
  const script = 'require("koffi").load(null).func("int getpid()")() === process.pid';
  assert.equal(await output([node, "--print", script], { cwd: packageFolder }), "true\n");
}
