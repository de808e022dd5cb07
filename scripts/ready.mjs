// Brings a checkout to a runnable state: installs and builds. Standard output stays free for the report.
import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { fileURLToPath } from "node:url";

const options = { cwd: fileURLToPath(new URL("..", import.meta.url)), stdio: ["ignore", 2, 2] };

if (!existsSync(`${options.cwd}node_modules/esbuild`)) {
  execFileSync("npm", ["ci", "--ignore-scripts", "--include=dev", "--global=false"], options);
}
execFileSync(process.execPath, ["scripts/build.mjs"], options);
