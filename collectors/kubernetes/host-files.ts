import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";

const MAX_BYTES = 1024 * 1024;

/** Undefined if there is no such file. Another process chose the path, so a pipe or a huge file is refused. */
export function readSmallFile(path: string): string | undefined {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (stats === undefined) return undefined;
  if (!stats.isFile() || stats.size > MAX_BYTES) throw new Error(`${path} is not a file of at most 1 MiB`);
  return readFileSync(path, "utf8");
}

/** Sorted. Empty if the folder is missing or closed to us. */
export function namesIn(folder: string): string[] {
  try {
    return existsSync(folder) ? readdirSync(folder).sort() : [];
  } catch {
    return [];
  }
}
