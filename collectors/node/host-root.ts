import { lstatSync, readlinkSync } from "node:fs";
import type { HostPaths } from "../collector.ts";
import { attempt, tryStat, tryText } from "./files.ts";

const MAX_LINKS = 40;

/** Where the host's own files are. Undefined in a container that cannot reach them: its image is not the host. */
export function findHostRoot({ procfs, rootfs }: HostPaths): string | undefined {
  if (rootfs !== "/") return rootfs;
  const initRoot = `${procfs}/1/root`;
  const [theirs, ours] = [tryStat(initRoot), tryStat("/")];
  if (theirs !== undefined)
    return sharesMounts(procfs) && theirs.dev === ours?.dev && theirs.ino === ours.ino ? "/" : initRoot;
  // Without the right to follow that link, anyone may still read what pid 1 has mounted there.
  const theirMount = rootMount(`${procfs}/1/mountinfo`);
  return theirMount === undefined || theirMount === rootMount("/proc/self/mountinfo") ? "/" : undefined;
}

function sharesMounts(procfs: string): boolean {
  return attempt(() => readlinkSync(`${procfs}/1/ns/mnt`) === readlinkSync("/proc/self/ns/mnt")) ?? false;
}

/** The device, and the folder on it, that is mounted at /. */
function rootMount(mountinfo: string): string | undefined {
  const mounts = tryText(mountinfo)?.matchAll(/^\d+ \d+ (\S+ \S+) \/ /gm) ?? [];
  return [...mounts].at(-1)?.[1];
}

/** The path at which we can open one of the host's files. Left to the kernel, an absolute link would lead to ours. */
export function hostPath(root: string, path: string): string {
  if (root === "/") return path;
  const pending = path.split("/");
  const done: string[] = [];
  for (let links = 0, name = pending.shift(); name !== undefined; name = pending.shift()) {
    if (name === "..") done.pop();
    if (name === "" || name === "." || name === "..") continue;
    const here = [root, ...done, name].join("/");
    const stats = attempt(() => lstatSync(here, { throwIfNoEntry: false }));
    if (stats === undefined) return [here, ...pending].join("/");
    if (!stats.isSymbolicLink()) {
      done.push(name);
      continue;
    }
    const target = ++links > MAX_LINKS ? undefined : attempt(() => readlinkSync(here));
    // No file has the empty name.
    if (target === undefined) return "";
    if (target.startsWith("/")) done.length = 0;
    pending.unshift(...target.split("/"));
  }
  return [root, ...done].join("/");
}
