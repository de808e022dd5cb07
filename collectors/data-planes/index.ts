import type { BpfFacts } from "../bpf/facts.ts";
import type { HostPaths } from "../collector.ts";
import { filesUnder } from "../node/files.ts";
import { calico } from "./calico.ts";
import { cilium } from "./cilium.ts";
import { ovn } from "./ovn.ts";
import type { DataPlane } from "./plane.ts";

/** Where several seem to serve, the earlier does. */
export const DATA_PLANES: readonly DataPlane[] = [cilium, calico, ovn];

/** What serves Services where no data plane does. */
export const KUBE_PROXY = "kube-proxy";

const PINNED_MAPS = "fs/bpf/tc/globals";

export const dataPlaneNamed = (name: string): DataPlane | undefined => DATA_PLANES.find((one) => one.name === name);
export const titleOf = (name: string): string => dataPlaneNamed(name)?.title ?? name;

/** A pod's own /sys has no BPF file system, and only root may list it; an interface shows to anyone. */
export function detectDataPlane(
  { procfs, sysfs }: HostPaths,
  kubeProxyRuns: boolean,
  bpf?: BpfFacts,
): DataPlane | undefined {
  const sys = filesUnder(sysfs);
  // Most nodes have no such folder, and a look costs less than a failed listing.
  const mounts = [sys, filesUnder(procfs).under("1/root/sys")].filter((mount) => mount.stat(PINNED_MAPS).value);
  const maps = mounts.flatMap((mount) => mount.list(PINNED_MAPS).value ?? []);
  const hasMap = (name: RegExp): boolean => maps.some((map) => name.test(map));
  const hasInterface = (name: string): boolean => sys.stat(`class/net/${name}`).value !== undefined;
  return DATA_PLANES.find(
    (plane) => (bpf && plane.inMaps?.(bpf))?.serves ?? plane.seemsToServe(hasInterface, hasMap, kubeProxyRuns),
  );
}
