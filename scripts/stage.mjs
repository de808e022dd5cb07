// stage.mjs FOLDER: copies what a built portscope needs to run, less Node, for the image and the archive.
import { chmodSync, cpSync, existsSync, mkdirSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("..", import.meta.url));
const folder = process.argv[2];

// koffi holds native code, so it is the one library outside the bundle.
const NATIVE = ["node_modules/koffi", `node_modules/@koromix/koffi-linux-${process.arch}`];
const UNUSED = /\/node_modules\/koffi\/(doc|vendor|lib)$|\/dist\/\.sources$/;

mkdirSync(folder, { recursive: true });
for (const path of ["bin", "dist", "package.json", "LICENSE", ...NATIVE]) {
  if (!existsSync(join(root, path))) throw new Error(`${path} is missing: run npm ci and npm run build.`);
  cpSync(join(root, path), join(folder, path), { recursive: true, filter: (source) => !UNUSED.test(source) });
}
// Whatever the builder's umask, any user may run it.
for (const path of ["", ...readdirSync(folder, { recursive: true })].map((name) => join(folder, name))) {
  chmodSync(path, statSync(path).mode & 0o100 ? 0o755 : 0o644);
}
