// Prints the table of docs/performance.md, and with --write puts it there. Progress goes to standard error.
import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { cpus, release } from "node:os";
import { parseArgs } from "node:util";
import { createTestbed } from "../test/lab/support/testbed.ts";
import { markdownTable } from "./format.ts";
import { linesOnPage, writeFigures } from "./page.ts";

/**
 * Each file in rows/ exports `ROWS`, by name. A row has `load`, which describes its full size, and
 * `measure(testbed, sized)`, which gets a node of its own and gives a text for each thing that it measured.
 * `sized(count)` is that count at the size of this run. A row with `fullOnly` has no tenth.
 */
const ROWS = {};
for (const file of readdirSync(new URL("rows", import.meta.url))) {
  Object.assign(ROWS, (await import(`./rows/${file}`)).ROWS);
}

const SIZES = { tenth: (count) => Math.ceil(count / 10), full: (count) => count };
const HEADER = ["Row", "Load at full size", "Measure", "A tenth", "Full size"];

const { values, positionals } = parseArgs({
  options: { write: { type: "boolean" }, size: { type: "string" }, "own-node": { type: "boolean" } },
  allowPositionals: true,
});
const names = positionals.length > 0 ? positionals : Object.keys(ROWS);
const sizes = values.size === undefined ? Object.keys(SIZES) : [values.size];

function refuseUnknown(what, given, known) {
  const unknown = given.find((name) => !Object.hasOwn(known, name));
  if (unknown === undefined) return;
  console.error(`There is no ${what} "${unknown}". The ${what}s are: ${Object.keys(known).join(", ")}.`);
  process.exit(2);
}
refuseUnknown("row", names, ROWS);
refuseUnknown("size", sizes, SIZES);

async function measure(name, size) {
  const started = Date.now();
  const testbed = await createTestbed();
  try {
    const figures = await ROWS[name].measure(testbed, SIZES[size]);
    console.error(`${name}, ${size}: measured in ${Math.round((Date.now() - started) / 1000)} s`);
    return figures;
  } catch (error) {
    console.error(`${name}, ${size}: ${error.message}`);
    process.exitCode = 1;
    return { Result: "**failed**" };
  } finally {
    await testbed.close();
  }
}

function linesOf(name, { tenth = {}, full = {} }) {
  return Object.keys({ ...full, ...tenth }).map((what, index) => [
    ...(index === 0 ? [`\`${name}\``, ROWS[name].load] : ["", ""]),
    what,
    tenth[what] ?? "",
    full[what] ?? "",
  ]);
}

const measuredNode = execFileSync("node", ["--print", "process.versions.node"], { encoding: "utf8" }).trim();
const machine = `${cpus().length} cores (${cpus()[0].model.trim()}), Linux ${release().split("-")[0]}, Node.js ${measuredNode}. The unit is from Node.js ${process.versions.node}.`;
const figures = (lines) => `${machine}\n\n${markdownTable(HEADER, lines)}`;

const measured = new Map();
for (const name of names) {
  const results = {};
  for (const size of sizes) if (size === "full" || !ROWS[name].fullOnly) results[size] = await measure(name, size);
  measured.set(name, linesOf(name, results));
  // After each row, so that a run which is cut short loses nothing. The page keeps the rows that were left out.
  if (values.write) writeFigures(figures(Object.keys(ROWS).flatMap((row) => measured.get(row) ?? linesOnPage(row))));
}
console.log(figures([...measured.values()].flat()));
