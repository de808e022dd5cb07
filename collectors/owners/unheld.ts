import type { View } from "../node/view.ts";
import type { Listener } from "../sockets/facts.ts";
import { canReadFilesOf } from "./descriptors.ts";

const MAX_WAIT = 512;
const DOCKER_RESOLVER_ADDRESS = "127.0.0.11";

/** Stands for a process's name. It is longer than any that a process can give itself. */
export const TALOS_SERVICE = "a service of Talos";

/** A socket for which a search found no process. It is remembered, or each scan would search them all again. */
export interface Miss {
  /** Who must hold it, where its kind and its address tell. */
  readonly heldBy: "kernel" | "docker" | "talos" | undefined;
  /** A process that could not be read, and so may be the holder. */
  readonly hiddenPid: number | undefined;
  /** In scans: how long to wait before the next search, and when that is. */
  readonly wait: number;
  readonly due: number;
}

export function recordMiss(
  view: View,
  listener: Listener,
  unreadable: readonly number[],
  scan: number,
  last?: Miss,
): Miss {
  const hiddenPid = view.processes === "ours" ? 1 : unreadable[0];
  const heldBy = last?.heldBy ?? (hiddenPid === undefined ? unseenHolder(view, listener) : undefined);
  const wait = nextWait(listener, heldBy, hiddenPid, last);
  return { heldBy, hiddenPid: heldBy ? undefined : hiddenPid, wait, due: scan + wait };
}

/**
 * Where the node is a Docker container, as in kind and k3d, dockerd opens its resolver's sockets from outside. Talos
 * runs every workload in one nested pid namespace, and only its own services above it.
 */
function unseenHolder(view: View, listener: Listener): Miss["heldBy"] {
  if (view.processes === "nested" && listener.address === DOCKER_RESOLVER_ADDRESS) return "docker";
  const isOnTalos =
    view.processes === "nested" && view.files.proc.text("sys/kernel/osrelease").value?.includes("-talos");
  // Without netlink, machined's DNS socket looks like a tunnel's.
  if (couldBeKernels(view, listener) && !(isOnTalos && listener.port === 53)) return "kernel";
  return isOnTalos ? "talos" : undefined;
}

function couldBeKernels({ processes }: View, { protocol, uid, tunnelLike }: Listener): boolean {
  if (processes === "pod") return false;
  // A tunnel's socket has the uid of whoever made the device, such as systemd-networkd.
  if (tunnelLike === true) return true;
  // Below the machine's pid namespace the holder may be a process above ours, so only what may be a tunnel counts.
  return uid === 0 && (processes === "machine" || (protocol === "udp" && tunnelLike === undefined));
}

function nextWait(
  listener: Listener,
  heldBy: Miss["heldBy"],
  hiddenPid: number | undefined,
  last: Miss | undefined,
): number {
  if (heldBy === "kernel" && listener.tunnelLike === true) return Number.POSITIVE_INFINITY;
  // It may be on its way from one process to another, in a message that has not been read yet.
  if (heldBy === undefined && hiddenPid === undefined) return last === undefined ? 1 : 2;
  return Math.min(MAX_WAIT, last === undefined ? 1 : last.wait * 2);
}

export function isDue({ files, processes }: View, { due, hiddenPid }: Miss, scan: number): boolean {
  if (scan >= due) return true;
  if (hiddenPid === undefined || processes === "ours") return false;
  return files.proc.stat(`${hiddenPid}`).value === undefined || canReadFilesOf(files.proc, hiddenPid);
}

/** The cause and the remedy, for sockets whose owner is unknown. */
export function explainUnknown(view: View, misses: readonly Miss[]): string {
  const sockets = misses.length === 1 ? "The owner of 1 socket is" : `The owners of ${misses.length} sockets are`;
  if (view.processes === "pod") return `${sockets} unknown: only this pod's processes are in sight. Set hostPID: true.`;
  if (misses.every(({ hiddenPid }) => hiddenPid === undefined)) {
    return `${sockets} unknown: no process under ${view.paths.procfs} holds them. Run portscope in the node's pid namespace: hostPID: true in a pod, --pid host under Docker.`;
  }
  const cause = view.processes === "ours" ? "hidepid hides other users' processes" : "some processes may not be read";
  const remedy =
    process.geteuid?.() === 0
      ? "Give portscope SYS_PTRACE and DAC_READ_SEARCH, with AppArmor Unconfined or the SELinux type spc_t."
      : "With sudo, portscope would name the process, user, unit and container of each.";
  return `${sockets} unknown: ${cause}. ${remedy}`;
}
