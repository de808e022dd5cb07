import { existsSync, readdirSync } from "node:fs";
import { attempt, tryStat, tryText } from "../node/files.ts";
import { hostPath } from "../node/host-root.ts";
import type { View } from "../node/view.ts";

/** Gives the folders of cgroups by their ids. */
export type CgroupFinder = (ids: ReadonlySet<number>) => Map<number, string>;

/** A cgroup's id is its folder's inode number, and is never used again. */
export function createCgroupFinder(view: View): CgroupFinder {
  let folders = new Map<number, string | undefined>();
  return (ids: ReadonlySet<number>): Map<number, string> => {
    if ([...ids].some((id) => !folders.has(id))) {
      // Those that are not found are remembered too.
      folders = new Map([...ids].map((id) => [id, undefined]));
      const top = findHierarchy(view);
      if (top !== undefined) addFolders(top, folders);
    }
    const found = new Map<number, string>();
    for (const id of ids) {
      const folder = folders.get(id);
      if (folder !== undefined) found.set(id, folder);
    }
    return found;
  };
}

function findHierarchy({ paths, root }: View): string | undefined {
  // A pod's own /sys/fs/cgroup shows only its own cgroup.
  const mounts = [`${paths.sysfs}/fs/cgroup`];
  if (paths.sysfs === "/sys" && root !== undefined) mounts.unshift(hostPath(root, "/sys/fs/cgroup"));
  return mounts.flatMap((mount) => [mount, `${mount}/unified`]).find((top) => existsSync(`${top}/cgroup.controllers`));
}

function addFolders(folder: string, folders: Map<number, string | undefined>): void {
  const stats = tryStat(folder);
  if (stats === undefined) return;
  folders.set(stats.ino, folder);
  // Two links mean no subfolder, which spares listing the dozens of files of each leaf.
  if (stats.nlink === 2) return;
  for (const entry of attempt(() => readdirSync(folder, { withFileTypes: true })) ?? []) {
    if (entry.isDirectory()) addFolders(`${folder}/${entry.name}`, folders);
  }
}

export function membersOf(folder: string): number[] {
  // A process outside our pid namespace is listed as 0.
  return (tryText(`${folder}/cgroup.procs`) ?? "").split("\n").map(Number).filter(Boolean);
}
