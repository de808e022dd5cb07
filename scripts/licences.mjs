import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

const PACKAGE_FOLDER = /^.*node_modules\/(?:@[^/]+\/)?[^/]+/;
const LICENCE_FILE = /^(licen[cs]e|copying|notice)/i;

function noticeOf(folder) {
  const { name, version, license } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
  const texts = readdirSync(folder, { withFileTypes: true })
    .filter((entry) => entry.isFile() && LICENCE_FILE.test(entry.name))
    .map((entry) => readFileSync(join(folder, entry.name), "utf8").trim());
  if (texts.length === 0 && !license) throw new Error(`${name} states no licence, so it cannot be bundled.`);
  return [`== ${name} ${version}${license ? ` (${license})` : ""}`, ...texts].join("\n\n");
}

/** The licence of every package that has code in the bundle, from esbuild's metafile. */
export function thirdPartyLicences(root, metafile) {
  const folders = Object.values(metafile.outputs)
    .flatMap((output) => Object.keys(output.inputs))
    .flatMap((input) => input.match(PACKAGE_FOLDER) ?? []);
  return `${[...new Set(folders)]
    .sort()
    .map((folder) => noticeOf(join(root, folder)))
    .join("\n\n\n")}\n`;
}
