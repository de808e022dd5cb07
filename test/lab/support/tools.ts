import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";

export const TOOLS = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "portscope");

/** The path of a program that test/lab/install.sh put in the cache, as in `tool("monitoring", "promtool")`. */
export function tool(bundle, name) {
  const path = ["bin", "usr/bin"].map((folder) => join(TOOLS, bundle, folder, name)).find(existsSync);
  if (!path) throw new Error(`${name} is not in ${join(TOOLS, bundle)}: run test/lab/install.sh`);
  return path;
}
