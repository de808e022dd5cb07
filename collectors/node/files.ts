// The one way to read the node's files. No call throws: each gives a value, or says why there is none.
import { closeSync, lstatSync, openSync, readdirSync, readlinkSync, readSync, type Stats, statSync } from "node:fs";
import { codeOf } from "../../lib/errors.ts";
import { readRegularFile, versionOf } from "../../lib/files.ts";

/** `absent`: there is no such file, or its process has exited. `denied`: it may be there, but is closed to us. */
type Problem = "absent" | "denied" | "failed";

export type Found<T> =
  | { readonly value: T; readonly problem?: undefined; readonly error?: undefined }
  | { readonly value?: undefined; readonly problem: Problem; readonly error: unknown };

/** The files below one folder. A name is relative to it, with or without a leading slash. */
export interface FileTree {
  /** The path at which we can open it. */
  path(name: string): string;
  /** For a file that the kernel makes. */
  text(name: string): Found<string>;
  /** For a file that the kernel writes in one piece, such as a process's `stat`. Saves the read that finds the end. */
  record(name: string): Found<string>;
  /** For a file that a person or a program wrote. Anything but a regular file within the limit has `failed`. */
  document(name: string, maxMebibytes?: number): Found<string>;
  link(name: string): Found<string>;
  stat(name: string): Found<Stats>;
  /** Sorted. */
  list(name: string): Found<string[]>;
  /** Changes whenever the file, or the folder's list, does. */
  version(name: string): Found<string>;
  /** The files below one of its folders. */
  under(name: string): FileTree;
}

const MAX_DOCUMENT_MEBIBYTES = 64;
const MAX_LINKS = 40;

const PROBLEMS: Readonly<Record<string, Problem>> = {
  ENOENT: "absent",
  ESRCH: "absent",
  EACCES: "denied",
  EPERM: "denied",
};

/** Most looks for a file that is not there end here, without the cost of an exception. */
const ABSENT: Found<never> = { problem: "absent", error: Object.assign(new Error("no such file"), { code: "ENOENT" }) };

const page = Buffer.allocUnsafeSlow(16 * 1024);

/** Runs a call to the file system that a tree has no method for. Undefined counts as absent. */
export function look<T>(call: () => T | undefined): Found<T> {
  try {
    const value = call();
    return value === undefined ? ABSENT : { value };
  } catch (error) {
    return { problem: PROBLEMS[codeOf(error) ?? ""] ?? "failed", error };
  }
}

/** Throws if there is no value. */
export function required<T>(found: Found<T>): T {
  if (found.problem !== undefined) throw found.error;
  return found.value;
}

/** Undefined for what is absent. Throws for what is there and cannot be read. */
export function unlessAbsent<T>(found: Found<T>): T | undefined {
  return found.problem === "absent" ? undefined : required(found);
}

/** For /proc and /sys. What lies on a disk is read through disk-files.ts, with a deadline. */
export function filesUnder(top: string): FileTree {
  return createTree((name) => (name.startsWith("/") ? top + name : `${top}/${name}`));
}

/** Follows links as if `root` were /. */
export function filesWithin(root: string): FileTree {
  return createTree((name) => resolveWithin(root, name, () => true) as string);
}

/** Remembers what `read` makes of a file or folder, until that changes. */
export function untilChanged<T>(files: FileTree, name: string, read: (name: string) => T): () => T {
  let last: { readonly version: string; readonly value: T } | undefined;
  return (): T => {
    const found = files.version(name);
    const version = found.problem === undefined ? found.value : found.problem;
    if (last?.version !== version) last = { version, value: read(name) };
    return last.value;
  };
}

function createTree(path: (name: string) => string): FileTree {
  return {
    path,
    text: (name) => look(() => withFile(path(name), readToEnd)),
    record: (name) => look(() => withFile(path(name), (fd) => page.toString("utf8", 0, readSync(fd, page)))),
    document: (name, max = MAX_DOCUMENT_MEBIBYTES) => look(() => readRegularFile(path(name), max).toString()),
    link(name: string): Found<string> {
      // Only the folder is resolved, or the link itself would be followed.
      const slash = name.lastIndexOf("/");
      return look(() => readlinkSync(`${path(name.slice(0, Math.max(slash, 0)))}/${name.slice(slash + 1)}`));
    },
    stat: (name) => look(() => statSync(path(name), { throwIfNoEntry: false })),
    list: (name) => look(() => readdirSync(path(name))),
    version: (name) => look(() => versionOf(path(name))),
    under: (name) => filesUnder(path(name)),
  };
}

function withFile<T>(path: string, read: (fd: number) => T): T {
  const fd = openSync(path, "r");
  try {
    return read(fd);
  } finally {
    closeSync(fd);
  }
}

/** Cheaper than readFileSync for the kernel's files, which give no size to allocate by. */
function readToEnd(fd: number): string {
  const full: Buffer[] = [];
  for (let used = 0; ; ) {
    const length = readSync(fd, page, used, page.length - used, null);
    if (length === 0) {
      return full.length === 0
        ? page.toString("utf8", 0, used)
        : Buffer.concat([...full, page.subarray(0, used)]).toString();
    }
    used = (used + length) % page.length;
    if (used === 0) full.push(Buffer.from(page));
  }
}

/** Follows each link in `path` as if `root` were /. Undefined if `mayEnter` refuses a step, which is then not taken. */
export function resolveWithin(root: string, path: string, mayEnter: (step: string) => boolean): string | undefined {
  const pending = path.split("/");
  const done: string[] = [];
  for (let links = 0, name = pending.shift(); name !== undefined; name = pending.shift()) {
    if (name === "..") done.pop();
    if (name === "" || name === "." || name === "..") continue;
    const here = [root, ...done, name].join("/");
    if (!mayEnter(here)) return undefined;
    const stats = look(() => lstatSync(here, { throwIfNoEntry: false })).value;
    // Opening it will fail in the same way, and say why.
    if (stats === undefined) return [here, ...pending].join("/");
    if (!stats.isSymbolicLink()) {
      done.push(name);
      continue;
    }
    const target = ++links > MAX_LINKS ? undefined : look(() => readlinkSync(here)).value;
    // A loop leads to no file, and no file has this name.
    if (target === undefined) return "/dev/null/loop";
    if (target.startsWith("/")) done.length = 0;
    pending.unshift(...target.split("/"));
  }
  return [root, ...done].join("/");
}
