import { entryOf } from "../../lib/memoize.ts";
import type { FileTree } from "../node/files.ts";
import type { View } from "../node/view.ts";
import { listProcesses } from "../owners/descriptors.ts";

/** Each namespace's files under /proc have inode numbers of their own, which anyone may read. */
export function namespaceOf(net: FileTree): number | undefined {
  return net.stat("dev").value?.ino;
}

/** The pids in each network namespace but the node's, lowest first, and those whose namespace we may not see. */
export function listNamespaces({ files: { proc }, net }: View): { members: Map<number, number[]>; hidden: number[] } {
  const ours = namespaceOf(net);
  const byLink = new Map<string, number>();
  const members = new Map<number, number[]>();
  const hidden: number[] = [];
  for (const pid of listProcesses(proc).sort((a, b) => a - b)) {
    // The link is cheaper to read, but takes the right to trace the process.
    const link = proc.link(`${pid}/ns/net`).value;
    const id = (link && byLink.get(link)) || namespaceOf(proc.under(`${pid}/net`));
    if (id === undefined) {
      if (proc.stat(`${pid}/net/dev`).problem === "denied") hidden.push(pid);
      continue;
    }
    // A runtime's process may have moved to another namespace between the two looks.
    if (link !== undefined && !byLink.has(link) && link === proc.link(`${pid}/ns/net`).value) byLink.set(link, id);
    if (id === ours) continue;
    entryOf(members, id, () => []).push(pid);
  }
  return { members, hidden };
}
