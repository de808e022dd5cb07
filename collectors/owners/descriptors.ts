import { existsSync, readdirSync, readlinkSync } from "node:fs";
import { setImmediate as yieldToEvents } from "node:timers/promises";
import { codeOf } from "../errors.ts";
import { tryLink, tryList } from "../node/files.ts";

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
  /** Looks into those that it has not looked into yet, and tells whether there were any. */
  look(pids: Iterable<number>): Promise<boolean>;
}

/** The agent serves requests on this thread, so a long search pauses after so many links. */
const LINKS_BETWEEN_PAUSES = 2000;

export function listProcesses(procfs: string): number[] {
  return readdirSync(procfs).map(Number).filter(Number.isInteger);
}

export function stillHolds({ path }: Descriptor, inode: number): boolean {
  return tryLink(path) === `socket:[${inode}]`;
}

export function canReadFilesOf(procfs: string, pid: number): boolean {
  const folder = `${procfs}/${pid}/fd`;
  return tryList(folder).some((fd, index) => index < 3 && tryLink(`${folder}/${fd}`) !== undefined);
}

export function startSearch(procfs: string, inodes: Iterable<number>): Search {
  const wanted = new Map([...inodes].map((inode) => [`socket:[${inode}]`, inode]));
  const found = new Map<number, Descriptor[]>();
  const unreadable: number[] = [];
  const visited = new Set<number>();
  let links = 0;

  function note(pid: number, folder: string, fd: string): void {
    const path = `${folder}/${fd}`;
    const inode = wanted.get(readLinkIfOpen(path));
    if (inode === undefined) return;
    const holders = found.get(inode) ?? [];
    if (holders.at(-1)?.pid !== pid) holders.push({ pid, fd: Number(fd), path });
    found.set(inode, holders);
  }

  async function look(pids: Iterable<number>): Promise<boolean> {
    const before = visited.size;
    for (const pid of pids) {
      if (visited.has(pid)) continue;
      visited.add(pid);
      try {
        const { folder, fds } = listDescriptors(`${procfs}/${pid}`);
        for (const fd of fds) {
          note(pid, folder, fd);
          if (++links % LINKS_BETWEEN_PAUSES === 0) await yieldToEvents();
        }
      } catch (error) {
        // The kernel also answers EACCES for a process that exits at that moment.
        if (!isGone(error) && existsSync(`${procfs}/${pid}`)) unreadable.push(pid);
      }
    }
    return visited.size > before;
  }

  return { found, unreadable, look };
}

function listDescriptors(processFolder: string): { readonly folder: string; readonly fds: readonly string[] } {
  const fds = readdirSync(`${processFolder}/fd`);
  // When the main thread has exited, only the other threads still show the process's files.
  for (const thread of fds.length === 0 ? tryList(`${processFolder}/task`).slice(1) : []) {
    const folder = `${processFolder}/task/${thread}/fd`;
    const theirs = tryList(folder);
    if (theirs.length > 0) return { folder, fds: theirs };
  }
  return { folder: `${processFolder}/fd`, fds };
}

function readLinkIfOpen(path: string): string {
  try {
    return readlinkSync(path);
  } catch (error) {
    // A file whose path is too long to tell is no socket.
    if (isGone(error) || codeOf(error) === "ENAMETOOLONG") return "";
    throw error;
  }
}

function isGone(error: unknown): boolean {
  return codeOf(error) === "ENOENT" || codeOf(error) === "ESRCH";
}
