// dist.mjs [FOLDER]: packs portscope and the Node that runs this script into an archive, and prints its path.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("..", import.meta.url));
const release = resolve(process.argv[2] ?? join(root, "release"));
const { version } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
const name = `portscope-${version}-linux-${process.arch}.tar.gz`;

const NODE_ON_THE_PATH = /^node=node$/m;
const NODE_BESIDE_IT = `self=$0
[ ! -L "$self" ] || self=$(readlink -f -- "$self")
node=\${self%portscope}../runtime/bin/node`;

function refuse(reason) {
  console.error(`portscope: ${process.execPath} ${reason}. Run this with an official build of Node.js.`);
  process.exit(2);
}

const isLinkedOut = ([setting, value]) => setting.startsWith("node_shared") && `${value}` === "true";
if (Object.entries(process.config.variables).some(isLinkedOut)) refuse("needs libraries that other hosts lack");
const nodeLicence = ["LICENSE", "share/doc/node/LICENSE", "share/doc/nodejs/LICENSE"]
  .map((path) => join(process.execPath, "../..", path))
  .find(existsSync);
if (!nodeLicence) refuse("came without the licence that must travel with it");

const work = mkdtempSync(join(tmpdir(), "portscope-dist-"));
try {
  const folder = join(work, "portscope");
  execFileSync(process.execPath, [join(root, "scripts/stage.mjs"), folder], { stdio: "inherit" });
  for (const path of ["deploy/systemd", "deploy/prometheus", "docs", "schemas"]) {
    cpSync(join(root, path), join(folder, path), { recursive: true });
  }
  cpSync(process.execPath, join(folder, "runtime/bin/node"));
  cpSync(nodeLicence, join(folder, "runtime/LICENSE"));
  const command = join(folder, "bin/portscope");
  writeFileSync(
    command,
    readFileSync(command, "utf8").replace(NODE_ON_THE_PATH, () => NODE_BESIDE_IT),
  );

  mkdirSync(release, { recursive: true });
  const archive = join(release, name);
  const uniform = ["--sort=name", "--owner=0", "--group=0", "--numeric-owner", "--mode=a+rX,go-w"];
  execFileSync("tar", ["-czf", archive, ...uniform, "-C", work, "portscope"], { stdio: "inherit" });
  writeFileSync(`${archive}.sha256`, `${createHash("sha256").update(readFileSync(archive)).digest("hex")}  ${name}\n`);
  console.log(archive);
} finally {
  rmSync(work, { recursive: true, force: true });
}
