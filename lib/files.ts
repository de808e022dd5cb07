import { readFileSync, statSync } from "node:fs";
import { checkInput } from "./output-guard.ts";

/** For a path that someone else chose: a pipe or a device, which may never end, is refused, and so is a huge file. */
export function readRegularFile(path: string, maxMebibytes: number): Buffer {
  checkInput(path);
  const stats = statSync(path);
  if (!stats.isFile() || stats.size > maxMebibytes * 2 ** 20) {
    throw new Error(`${path} is not a file of at most ${maxMebibytes} MiB`);
  }
  return readFileSync(path);
}

/** Changes whenever the file, or the folder's list, does. Undefined when there is none. */
export function versionOf(path: string): string | undefined {
  const stats = statSync(path, { bigint: true, throwIfNoEntry: false });
  return stats && `${stats.ino} ${stats.size} ${stats.nlink} ${stats.ctimeNs}`;
}
