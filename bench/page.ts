// Puts measured rows into docs/performance.md, between its two marks.
import { readFileSync, writeFileSync } from "node:fs";

const PAGE = new URL("../docs/performance.md", import.meta.url);
const FIGURES = /(?<=<!-- figures -->\n).*(?=\n<!-- end of figures -->)/s;

/** The cells that the page has for a row: the line with its name, and those below it that have none. */
export function linesOnPage(name) {
  const lines = new RegExp(`^\\| \`${name}\` \\|.*(\\n\\|  \\|.*)*`, "m").exec(
    FIGURES.exec(readFileSync(PAGE, "utf8"))[0],
  );
  return lines?.[0].split("\n").map((line) => line.slice(2, -2).split(" | ")) ?? [];
}

export function writeFigures(text) {
  writeFileSync(
    PAGE,
    readFileSync(PAGE, "utf8").replace(FIGURES, () => text),
  );
}
