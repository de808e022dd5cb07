import { isWildcard } from "../../lib/ip/well-known.ts";
import type { View } from "../node/view.ts";
import type { Listener } from "../sockets/facts.ts";
import { type CgroupFinder, membersOf } from "./cgroup-tree.ts";
import { type Descriptor, listProcesses, type Search, startSearch } from "./descriptors.ts";
import { byClaim, type ProcessReader, type ProcessState } from "./process.ts";

/** A daemon may fork and exit behind the search's back, so processes that are new by its end are searched too. */
const MAX_ROUNDS = 4;

export interface SocketHolder {
  readonly descriptor: Descriptor;
  readonly process: ProcessState;
}

export function cgroupIdsOf(listeners: readonly Listener[]): Set<number> {
  return new Set(listeners.flatMap(({ cgroupId }) => cgroupId ?? []));
}

export interface SearchAids {
  readonly findCgroups: CgroupFinder;
  readonly readProcess: ProcessReader;
  /** The UDP ports of the node's VXLAN and Geneve devices. */
  readonly tunnelPorts: ReadonlySet<number>;
}

/**
 * Widens until every socket is accounted for: the cgroups in which they were made, then every process; in both, the
 * likely files before the rest. So it reads every connection's link only to show that a socket has no holder.
 */
export async function searchHolders(view: View, listeners: readonly Listener[], aids: SearchAids): Promise<Search> {
  const { proc } = view.files;
  const search = startSearch(
    proc,
    listeners.map(({ inode }) => inode),
  );
  const sought = listeners.filter((listener) => !isDeviceSocket(listener, aids.tunnelPorts));
  const allHeld = (): boolean => sought.every(({ inode }) => search.found.get(inode)?.some(({ pid }) => pid !== 1));

  async function searchAmong(pids: readonly number[]): Promise<boolean> {
    const anyNew = await search.skim(pids);
    if (!allHeld()) await search.finish(pids);
    return anyNew;
  }

  // Pid 1 shows whether we may read other users' files at all.
  await searchAmong([1, ...[...aids.findCgroups(cgroupIdsOf(sought)).values()].flatMap(membersOf)]);
  for (let round = 0; round < MAX_ROUNDS && !allHeld(); round++) {
    const anyNew = await searchAmong(listProcesses(proc));
    if (!anyNew || sought.every(({ inode }) => search.found.has(inode))) break;
  }
  // A holder may have inherited its socket from an older one.
  const ancestors = ancestorsOf([...search.found.values()].flat(), aids.readProcess);
  await search.skim(ancestors);
  await search.finish(ancestors);
  return search;
}

/** The socket that the kernel must have open for a tunnel device that is up. */
function isDeviceSocket({ tunnelLike, uid, address, port }: Listener, tunnelPorts: ReadonlySet<number>): boolean {
  return tunnelLike === true && uid === 0 && isWildcard(address) && tunnelPorts.has(port);
}

function ancestorsOf(holders: readonly Descriptor[], readProcess: ProcessReader): Set<number> {
  const ancestors = new Set<number>();
  for (const { pid } of holders) {
    let parent = readProcess(pid)?.parent ?? 0;
    for (; parent > 1 && !ancestors.has(parent); parent = readProcess(parent)?.parent ?? 0) ancestors.add(parent);
  }
  return ancestors;
}

/** The oldest holder that is not init and is still there. */
export function bestClaim(descriptors: readonly Descriptor[], readProcess: ProcessReader): SocketHolder | undefined {
  const claims = descriptors.flatMap((descriptor) => {
    const process = readProcess(descriptor.pid);
    return process === undefined ? [] : [{ descriptor, process }];
  });
  return claims.sort((a, b) => byClaim(a.process, b.process))[0];
}
