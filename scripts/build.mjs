// Bundles the agent into dist/. Splitting keeps the libraries behind an `import()` out of --audit's start-up.
import { rmSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { thirdPartyLicences } from "./licences.mjs";

const root = fileURLToPath(new URL("..", import.meta.url));
const outdir = resolve(process.argv[2] ?? `${root}dist`);

rmSync(outdir, { recursive: true, force: true });
const { metafile } = await build({
  absWorkingDir: root,
  entryPoints: { main: "agent/main.ts", run: "agent/cli/run.ts", "file-reader": "collectors/node/file-reader.ts" },
  outdir,
  bundle: true,
  splitting: true,
  format: "esm",
  platform: "node",
  target: "node20.19",
  external: ["koffi"],
  alias: {
    // node-fetch loads this polyfill and never uses it. On Node 24 that puts a deprecation warning in the log.
    "whatwg-url": "node:url",
    // Its main file is UMD, whose require() calls esbuild cannot follow.
    "jsonc-parser": "jsonc-parser/lib/esm/main.js",
  },
  // Bundled CommonJS libraries still call require() for Node's own modules.
  banner: {
    js: 'import { createRequire as __requireFrom } from "node:module"; const require = __requireFrom(import.meta.url);',
  },
  legalComments: "none",
  metafile: true,
  logLevel: "warning",
});
writeFileSync(`${outdir}/THIRD-PARTY-LICENSES.txt`, thirdPartyLicences(root, metafile));
