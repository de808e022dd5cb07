import type { HostPaths } from "../collector.ts";
import { filesOfRoot } from "./disk-files.ts";
import { type FileTree, filesUnder } from "./files.ts";

/** The node's file system. */
export interface HostFiles {
  readonly proc: FileTree;
  readonly sys: FileTree;
  /** Undefined in a container that cannot reach the host's own files: its image is not the host. */
  readonly root: FileTree | undefined;
}

/** Our own process, wherever the node's /proc is. */
export const OUR_PROCESS = filesUnder("/proc/self");

export function openHostFiles({ procfs, sysfs, rootfs }: HostPaths): HostFiles {
  const proc = filesUnder(procfs);
  const root = rootfs === "/" ? findRoot(proc) : rootfs;
  return { proc, sys: filesUnder(sysfs), root: root === undefined ? undefined : filesOfRoot(root) };
}

function findRoot(proc: FileTree): string | undefined {
  const theirs = proc.stat("1/root").value;
  if (theirs !== undefined) {
    const ours = filesUnder("").stat("/").value;
    return sharesMounts(proc) && theirs.dev === ours?.dev && theirs.ino === ours.ino ? "/" : proc.path("1/root");
  }
  // Without the right to follow that link, anyone may still read what pid 1 has mounted there.
  const theirMount = rootMount(proc.under("1"));
  return theirMount === undefined || theirMount === rootMount(OUR_PROCESS) ? "/" : undefined;
}

function sharesMounts(proc: FileTree): boolean {
  const theirs = proc.link("1/ns/mnt").value;
  return theirs !== undefined && theirs === OUR_PROCESS.link("ns/mnt").value;
}

/** The device, and the folder on it, that is mounted at /. */
function rootMount(process: FileTree): string | undefined {
  const mounts = process.text("mountinfo").value?.matchAll(/^\d+ \d+ (\S+ \S+) \/ /gm) ?? [];
  return [...mounts].at(-1)?.[1];
}
