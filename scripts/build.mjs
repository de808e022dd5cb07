// Bundles the agent into dist/. It is CommonJS in few files, since Node loads each ES module at a cost of its own, and
// that was most of an audit of a small node. A module behind an `import()` still runs only when it is asked for.
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { thirdPartyLicences } from "./licences.mjs";

const root = fileURLToPath(new URL("..", import.meta.url));
const outdir = resolve(process.argv[2] ?? `${root}dist`);

const PROGRAMS = {
  main: "agent/main.ts",
  run: "agent/cli/run.ts",
  "file-reader": "collectors/node/file-reader.ts",
  "plan-rehearsal": "agent/plan/rehearsal/plan-rehearsal.ts",
};

/** Large, and needed by few commands. Each is a file of its own, which is not even read until it is imported. */
const APART = {
  "agent-server": "./server/agent-server.ts",
  bcrypt: "bcryptjs",
  express: "express",
  kubeconfig: "@kubernetes/client-node/dist/config.js",
  "os-info": "systeminformation/lib/osinfo.js",
  pino: "pino",
  "prom-client": "prom-client",
  "system-info": "systeminformation/lib/system.js",
  ws: "ws",
  yaml: "js-yaml",
  yargs: "yargs",
  zod: "zod",
};

/**
 * Libraries load these and never use them here.
 * No request has a body, on Node 24 the second logs a warning, and zod speaks English.
 */
const UNUSED = /^(body-parser|whatwg-url|\.\.\/locales\/index\.cjs)$/;

const layout = {
  name: "layout",
  setup(bundler) {
    const fileOf = new Map(Object.entries(APART).map(([name, specifier]) => [specifier, `./${name}.js`]));
    bundler.onResolve({ filter: UNUSED }, () => ({ path: "unused", namespace: "empty" }));
    bundler.onLoad({ filter: /^/, namespace: "empty" }, () => ({ contents: "module.exports = {};" }));
    bundler.onResolve({ filter: /^apart:/ }, ({ path }) => ({ path: path.slice("apart:".length), namespace: "apart" }));
    bundler.onLoad({ filter: /^/, namespace: "apart" }, ({ path }) => ({
      contents: `module.exports = require("${path}");`,
      resolveDir: `${root}agent`,
    }));
    bundler.onResolve({ filter: /^[^.]|agent-server/ }, ({ path, namespace }) =>
      fileOf.has(path) && namespace !== "apart" ? { path: fileOf.get(path), external: true } : undefined,
    );
  },
};

const { metafile, outputFiles } = await build({
  absWorkingDir: root,
  entryPoints: {
    ...PROGRAMS,
    ...Object.fromEntries(Object.entries(APART).map(([name, specifier]) => [name, `apart:${specifier}`])),
  },
  outdir,
  bundle: true,
  format: "cjs",
  platform: "node",
  target: "node20.19",
  supported: { "dynamic-import": false },
  // Names are kept, for profiles and stack traces.
  minifyWhitespace: true,
  minifySyntax: true,
  external: ["koffi"],
  // Its main file is UMD, whose require() calls esbuild cannot follow.
  alias: { "jsonc-parser": "jsonc-parser/lib/esm/main.js" },
  plugins: [layout],
  define: { "import.meta.url": "__fileUrl" },
  banner: { js: '"use strict";const __fileUrl = require("node:url").pathToFileURL(__filename).href;' },
  legalComments: "none",
  metafile: true,
  write: false,
  logLevel: "warning",
});

// V8 keeps a program's text, at two bytes for each character if any is not ASCII. esbuild leaves those of regular expressions.
const escaped = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
rmSync(outdir, { recursive: true, force: true });
mkdirSync(outdir, { recursive: true });
for (const { path, text } of outputFiles) writeFileSync(path, text.replace(/[\x80-\uffff]/g, escaped));
writeFileSync(`${outdir}/package.json`, '{ "type": "commonjs" }\n');
writeFileSync(`${outdir}/THIRD-PARTY-LICENSES.txt`, thirdPartyLicences(root, metafile));
