// Writes import-order.json, which biome.json extends. Run it after changing the list.
import { writeFileSync } from "node:fs";
import { basename } from "node:path";

/** Each may import only from those before it. */
export const ORDER = [
  "lib",
  "collectors",
  "agent/report",
  "agent/walk",
  "agent/planes",
  "agent/exposure",
  "agent/what-if",
  "agent/policy",
  "agent/rules",
  "agent/audit",
  "agent/output",
  "agent/explain",
  "agent/learn",
  "agent/fleet",
  "agent/firewall",
  "agent/plan",
  "agent/manifests",
  "agent/server",
  "agent/daemon",
  "agent/cli",
];

function overrideFor(folder, rank) {
  // An import between two folders of agent/ does not name agent/, and one from outside it always does.
  const patternOf = (later) => `**/${folder.startsWith("agent/") ? basename(later) : later}/**`;
  const group = [...ORDER.slice(rank + 1).map(patternOf), "**/main.ts"];
  const patterns = [{ group, message: "Import only from earlier folders: see docs/architecture.md." }];
  const noRestrictedImports = { level: "error", options: { patterns } };
  return JSON.stringify({ includes: [`${folder}/**`], linter: { rules: { style: { noRestrictedImports } } } });
}

if (process.argv[1] === import.meta.filename) {
  const text = `{"overrides":[\n${ORDER.map(overrideFor).join(",\n")}\n]}\n`;
  writeFileSync(new URL("import-order.json", import.meta.url), text);
}
