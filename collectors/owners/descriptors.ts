import { setImmediate as yieldToEvents } from "node:timers/promises";
import { codeOf } from "../../lib/errors.ts";
import { entryOf } from "../../lib/memoize.ts";
import { type FileTree, required } from "../node/files.ts";

/** Where a process has a socket open. */
export interface Descriptor {
  readonly pid: number;
  readonly fd: number;
  /** Its link under /proc. */
  readonly path: string;
}

/** Looks for some sockets among the open files of processes. */
export interface Search {
  /** By inode: the first descriptor in each process that holds it. */
  readonly found: ReadonlyMap<number, readonly Descriptor[]>;
  /** Processes whose files we may not read. */
  readonly unreadable: readonly number[];
  /** Looks into those that are new to it, and tells whether there were any. Of many files, it reads the first and last. */
  skim(pids: Iterable<number>): Promise<boolean>;
  /** Reads the files that `skim` left out. */
  finish(pids: Iterable<number>): Promise<void>;
}

/** A server opens its listeners before its connections, or on a reload after them. */
const SKIMMED_AT_EACH_END = 32;

/** The agent serves requests on this thread, so a long search pauses after so many links. */
const LINKS_BETWEEN_PAUSES = 2000;

interface OpenFiles {
  readonly folder: string;
  readonly fds: readonly string[];
}

export function listProcesses(proc: FileTree): number[] {
  return required(proc.list(".")).map(Number).filter(Number.isInteger);
}

export function stillHolds(proc: FileTree, { path }: Descriptor, inode: number): boolean {
  return proc.link(path).value === `socket:[${inode}]`;
}

export function canReadFilesOf(proc: FileTree, pid: number): boolean {
  const folder = `${pid}/fd`;
  return (proc.list(folder).value ?? []).some(
    (fd, index) => index < 3 && proc.link(`${folder}/${fd}`).value !== undefined,
  );
}

export function startSearch(proc: FileTree, inodes: Iterable<number>): Search {
  const wanted = new Map([...inodes].map((inode) => [`socket:[${inode}]`, inode]));
  const found = new Map<number, Descriptor[]>();
  const unreadable: number[] = [];
  const leftOut = new Map<number, OpenFiles | undefined>();
  let links = 0;

  function note(pid: number, folder: string, fd: string): void {
    const path = `${folder}/${fd}`;
    const inode = wanted.get(readLinkIfOpen(proc, path));
    if (inode === undefined) return;
    const holders = entryOf(found, inode, () => []);
    if (holders.at(-1)?.pid !== pid) holders.push({ pid, fd: Number(fd), path });
  }

  async function readLinks(pid: number, choose: () => OpenFiles): Promise<void> {
    try {
      const { folder, fds } = choose();
      for (const fd of fds) {
        note(pid, folder, fd);
        if (++links % LINKS_BETWEEN_PAUSES === 0) await yieldToEvents();
      }
    } catch (error) {
      leftOut.set(pid, undefined);
      // The kernel also answers EACCES for a process that exits at that moment.
      if (!isGone(error) && proc.stat(`${pid}`).value) unreadable.push(pid);
    }
  }

  function chooseEnds(pid: number): OpenFiles {
    const { folder, fds } = listOpenFiles(proc, pid);
    const middle = fds.splice(SKIMMED_AT_EACH_END, fds.length - 2 * SKIMMED_AT_EACH_END);
    leftOut.set(pid, middle.length > 0 ? { folder, fds: middle } : undefined);
    return { folder, fds };
  }

  async function skim(pids: Iterable<number>): Promise<boolean> {
    const before = leftOut.size;
    for (const pid of pids) if (!leftOut.has(pid)) await readLinks(pid, () => chooseEnds(pid));
    return leftOut.size > before;
  }

  async function finish(pids: Iterable<number>): Promise<void> {
    for (const pid of pids) {
      const files = leftOut.get(pid);
      if (files === undefined) continue;
      leftOut.set(pid, undefined);
      await readLinks(pid, () => files);
    }
  }

  return { found, unreadable, skim, finish };
}

function listOpenFiles(proc: FileTree, pid: number): { readonly folder: string; readonly fds: string[] } {
  // Node sorts the names as text.
  const fds = required(proc.list(`${pid}/fd`)).sort((a, b) => a.length - b.length);
  // When the main thread has exited, only the other threads still show the process's files.
  for (const thread of fds.length === 0 ? (proc.list(`${pid}/task`).value ?? []).slice(1) : []) {
    const folder = `${pid}/task/${thread}/fd`;
    const theirs = proc.list(folder).value ?? [];
    if (theirs.length > 0) return { folder, fds: theirs };
  }
  return { folder: `${pid}/fd`, fds };
}

function readLinkIfOpen(proc: FileTree, path: string): string {
  const found = proc.link(path);
  // A file whose path is too long to tell is no socket.
  return found.problem === "absent" || codeOf(found.error) === "ENAMETOOLONG" ? "" : required(found);
}

function isGone(error: unknown): boolean {
  return codeOf(error) === "ENOENT" || codeOf(error) === "ESRCH";
}
