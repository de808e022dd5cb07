import { statfsSync } from "node:fs";
import type { HostPaths } from "../collector.ts";
import { type FileTree, look } from "./files.ts";
import { type HostFiles, OUR_PROCESS, openHostFiles } from "./host-files.ts";
import { initIsInOurPod } from "./pod.ts";

const PROC_SUPER_MAGIC = 0x9fa0;
export const FIRST_PID_NAMESPACE = "pid:[4026531836]";

/** How we stand to the node, which is what pid 1 under `--path.procfs` sees. */
export interface View {
  readonly paths: HostPaths;
  readonly files: HostFiles;
  /** The node's /proc/net. */
  readonly net: FileTree;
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
  const files = openHostFiles(paths);
  const { proc } = files;
  const live = isOnProcfs(procfs);
  const seesInit = proc.stat("1/net").value !== undefined;
  // Plain `net` leads to the reader's namespace, wherever the file system is mounted.
  const net = proc.under(seesInit ? "1/net" : "net");
  const namespace = compareNetworks(proc, net);
  const processes = listedProcesses(proc, live, seesInit);
  return {
    paths,
    files,
    net,
    live,
    sharesNetwork: namespace === "same",
    processes,
    doubt: describeDoubt(procfs, namespace === "other", processes),
  };
}

/** Why a collector that asks the kernel cannot run, where `sharesNetwork` is false: the answers would not be the node's. */
export function describeOtherNetwork({ doubt, paths }: View, collector: string): string {
  return (
    doubt ??
    `Nothing shows that ${paths.procfs} describes the network namespace that portscope runs in. Name the node's live /proc, or give --no-collector.${collector}.`
  );
}

function isOnProcfs(path: string): boolean {
  return look(() => statfsSync(path)).value?.type === PROC_SUPER_MAGIC;
}

function compareNetworks(proc: FileTree, net: FileTree): "same" | "other" | "unknown" {
  const theirs = proc.link("1/ns/net").value;
  if (theirs !== undefined) return theirs === OUR_PROCESS.link("ns/net").value ? "same" : "other";
  // That link takes the right to trace pid 1. But each namespace's files also have inode numbers of their own.
  if (!isOnProcfs(net.path("dev"))) return "unknown";
  return net.stat("dev").value?.ino === OUR_PROCESS.stat("net/dev").value?.ino ? "same" : "other";
}

function listedProcesses(proc: FileTree, live: boolean, seesInit: boolean): View["processes"] {
  if (live && !seesInit) return "ours";
  if (proc.stat("self").value && initIsInOurPod(proc)) return "pod";
  const namespace = proc.link("1/ns/pid").value;
  const isFirst =
    namespace === undefined ? proc.text("2/comm").value === "kthreadd\n" : namespace === FIRST_PID_NAMESPACE;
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
