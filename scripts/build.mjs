// Bundles the agent into dist/. Splitting keeps the libraries behind an `import()` out of --audit's start-up.
import { rmSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { buildOnce } from "./build-once.mjs";
import { LIBRARY_OPTIONS } from "./libraries.mjs";
import { thirdPartyLicences } from "./licences.mjs";

const root = fileURLToPath(new URL("..", import.meta.url));
const outdir = resolve(process.argv[2] ?? `${root}dist`);

rmSync(outdir, { recursive: true, force: true });
const { metafile } = await build({
  absWorkingDir: root,
  entryPoints: ["agent/main.ts"],
  outdir,
  bundle: true,
  splitting: true,
  format: "esm",
  platform: "node",
  target: "node20.19",
  ...LIBRARY_OPTIONS,
  // Bundled CommonJS libraries still call require() for Node's own modules.
  banner: {
    js: 'import { createRequire as __requireFrom } from "node:module"; const require = __requireFrom(import.meta.url);',
  },
  legalComments: "none",
  metafile: true,
  logLevel: "warning",
});
const outputs = { ...metafile.outputs, ...(await buildOnce(root, `${outdir}/once`)).outputs };
writeFileSync(`${outdir}/THIRD-PARTY-LICENSES.txt`, thirdPartyLicences(root, { outputs }));
