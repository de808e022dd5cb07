import type { View } from "../node/view.ts";
import type { Listener } from "../sockets/facts.ts";
import { type CgroupFinder, membersOf } from "./cgroup-tree.ts";
import { type Descriptor, listProcesses, type Search, startSearch } from "./descriptors.ts";
import { byClaim, type ProcessState } from "./process.ts";

/** A daemon may fork and exit behind the search's back, so processes that are new by its end are searched too. */
const MAX_ROUNDS = 4;

export interface Claim {
  readonly descriptor: Descriptor;
  readonly process: ProcessState;
}

export type ProcessReader = (pid: number) => ProcessState | undefined;

export function cgroupIdsOf(listeners: readonly Listener[]): Set<number> {
  return new Set(listeners.flatMap(({ cgroupId }) => cgroupId ?? []));
}

/** Looks in the cgroups where the sockets were made, and only if that leaves one without a holder, everywhere. */
export async function searchHolders(
  view: View,
  listeners: readonly Listener[],
  findCgroups: CgroupFinder,
): Promise<Search> {
  const { procfs } = view.paths;
  const search = startSearch(
    procfs,
    listeners.map(({ inode }) => inode),
  );
  await search.look([...findCgroups(cgroupIdsOf(listeners)).values()].flatMap(membersOf));
  if (listeners.every(({ inode }) => search.found.get(inode)?.some(({ pid }) => pid !== 1))) return search;

  for (let round = 0; round < MAX_ROUNDS; round++) {
    const foundNewProcesses = await search.look(listProcesses(procfs));
    if (!foundNewProcesses || search.found.size === listeners.length) break;
  }
  return search;
}

/** The oldest holder that is not init and is still there. */
export function bestClaim(descriptors: readonly Descriptor[], readProcess: ProcessReader): Claim | undefined {
  const claims = descriptors.flatMap((descriptor) => {
    const process = readProcess(descriptor.pid);
    return process === undefined ? [] : [{ descriptor, process }];
  });
  return claims.sort((a, b) => byClaim(a.process, b.process))[0];
}
