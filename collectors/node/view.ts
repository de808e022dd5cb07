import { existsSync, statfsSync } from "node:fs";
import type { HostPaths } from "../collector.ts";
import { attempt, tryLink, tryStat, tryText } from "./files.ts";
import { findHostRoot } from "./host-root.ts";
import { initIsInOurPod } from "./pod.ts";

const PROC_SUPER_MAGIC = 0x9fa0;
const FIRST_PID_NAMESPACE = "pid:[4026531836]";

/** How we stand to the node, which is what pid 1 under `--path.procfs` sees. */
export interface View {
  readonly paths: HostPaths;
  /** The node's /proc/net. */
  readonly net: string;
  /** Where the node's files are, if we can reach them. */
  readonly root: string | undefined;
  /** False for a copy of /proc's files. */
  readonly live: boolean;
  /** Whether netlink, the rule tools and /proc/sys/net, which answer for our own namespace, speak of the node. */
  readonly sharesNetwork: boolean;
  /** Which processes /proc lists: all of the machine's, or those of a nested pid namespace, a pod or our user. */
  readonly processes: "machine" | "nested" | "pod" | "ours";
  /** Why this may be a container's view, and the remedy. */
  readonly doubt: string | undefined;
}

export function findView(paths: HostPaths): View {
  const { procfs } = paths;
  const live = attempt(() => statfsSync(procfs).type) === PROC_SUPER_MAGIC;
  const seesInit = tryStat(`${procfs}/1/net`) !== undefined;
  // Plain `net` leads to the reader's namespace, wherever the file system is mounted.
  const net = seesInit ? `${procfs}/1/net` : `${procfs}/net`;
  const namespace = compareNetworks(procfs, net);
  const processes = listedProcesses(procfs, live, seesInit);
  return {
    paths,
    net,
    root: findHostRoot(paths),
    live,
    sharesNetwork: namespace === "same",
    processes,
    doubt: describeDoubt(procfs, namespace === "other", processes),
  };
}

function compareNetworks(procfs: string, net: string): "same" | "other" | "unknown" {
  const theirs = tryLink(`${procfs}/1/ns/net`);
  if (theirs !== undefined) return theirs === tryLink("/proc/self/ns/net") ? "same" : "other";
  // That link takes the right to trace pid 1. But each namespace's files also have inode numbers of their own.
  if (attempt(() => statfsSync(`${net}/dev`).type) !== PROC_SUPER_MAGIC) return "unknown";
  return tryStat(`${net}/dev`)?.ino === tryStat("/proc/self/net/dev")?.ino ? "same" : "other";
}

function listedProcesses(procfs: string, live: boolean, seesInit: boolean): View["processes"] {
  if (live && !seesInit) return "ours";
  if (existsSync(`${procfs}/self`) && initIsInOurPod(procfs)) return "pod";
  const namespace = tryLink(`${procfs}/1/ns/pid`);
  const isFirst =
    namespace === undefined ? tryText(`${procfs}/2/comm`) === "kthreadd\n" : namespace === FIRST_PID_NAMESPACE;
  return isFirst ? "machine" : "nested";
}

function describeDoubt(procfs: string, otherNetwork: boolean, processes: View["processes"]): string | undefined {
  if (otherNetwork) {
    return `portscope runs in another network namespace than pid 1 of ${procfs}. Run it in the node's: hostNetwork: true in a pod, --network host under Docker.`;
  }
  if (processes === "pod") {
    return `Pid 1 of ${procfs} belongs to portscope's own pod, so this may be the pod's view and not the node's. Set hostPID: true and hostNetwork: true.`;
  }
  if (processes === "ours") {
    return `${procfs} hides pid 1 (hidepid), so this may be a container's view and not the node's. Run portscope with sudo, or give it SYS_PTRACE.`;
  }
  return undefined;
}
