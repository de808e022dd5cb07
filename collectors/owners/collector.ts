import { isDeepStrictEqual } from "node:util";
import type { Collector, Reading } from "../collector.ts";
import type { View } from "../node/view.ts";
import type { Listener } from "../sockets/facts.ts";
import { createCgroupFinder } from "./cgroup-tree.ts";
import type { Holder, OwnerFacts } from "./facts.ts";
import { createNameReader, type HostNames, nameHolder } from "./names.ts";
import { isRootlessRelay } from "./podman.ts";
import { actsForInit, type ProcessState } from "./process.ts";
import { cgroupIdsOf, type SocketHolder } from "./search.ts";
import { findActivatedUnit } from "./socket-units.ts";
import { createTracker, type Holdings, type OwnerInput } from "./tracker.ts";
import { explainUnknown, type Miss, TALOS_SERVICE } from "./unheld.ts";

const UNSEEN_HOLDERS: Readonly<Record<NonNullable<Miss["heldBy"]>, (listener: Listener) => Holder>> = {
  kernel: () => ({ kernel: true }),
  docker: () => ({ process: "dockerd", outside: true }),
  talos: ({ uid }) => ({ process: TALOS_SERVICE, user: uid === 0 ? "root" : `${uid}`, outside: true }),
};
/** How many more scans look for the container of a relay that has none. */
const NAMING_RETRIES = 3;

export function createOwnerCollector(view: View, nodeName: string): Collector<OwnerFacts, OwnerInput> {
  const findCgroups = createCgroupFinder(view);
  const track = createTracker(view, findCgroups);
  const readNames = createNameReader(view);
  let named = new WeakMap<SocketHolder, Holder>();
  let retries = 0;
  let last: { readonly holdings: Holdings; readonly names: HostNames; readonly facts: OwnerFacts } | undefined;

  function socketUnitOf(listener: Listener): string | undefined {
    const [cgroupFolder] = findCgroups(cgroupIdsOf([listener])).values();
    return findActivatedUnit(view.files.root, listener, cgroupFolder);
  }

  function describe(listeners: readonly Listener[], { claims, misses }: Holdings, names: HostNames): OwnerFacts {
    const holders: Record<string, Holder> = {};
    const processes = new Map<ProcessState, Holder>();
    for (const listener of listeners) {
      const claim = claims.get(listener.inode);
      if (claim !== undefined) {
        const holder =
          named.get(claim) ??
          nameHolder(
            claim,
            names,
            nodeName,
            actsForInit(claim.process) ? socketUnitOf(listener) : undefined,
            processes,
          );
        if (!awaitsName(holder)) named.set(claim, holder);
        holders[listener.inode] = holder;
      } else {
        const heldBy = misses.get(listener.inode)?.heldBy;
        if (heldBy !== undefined) holders[listener.inode] = UNSEEN_HOLDERS[heldBy](listener);
      }
    }
    return { holders, dockerContainers: [...names.docker.values()].filter(({ published }) => published.length > 0) };
  }

  async function read(input: OwnerInput): Promise<Reading<OwnerFacts>> {
    const holdings = await track(input);
    const names = readNames();
    if (names !== last?.names) named = new WeakMap();
    let facts = last?.facts;
    const hasChanged = names !== last?.names || !sameHoldings(holdings, last.holdings);
    if (facts === undefined || hasChanged || retries > 0) {
      const fresh = describe(input.listeners, holdings, names);
      facts = facts !== undefined && isDeepStrictEqual(fresh, facts) ? facts : fresh;
      retries = !Object.values(fresh.holders).some(awaitsName) ? 0 : hasChanged ? NAMING_RETRIES : retries - 1;
    }
    last = { holdings, names, facts };
    const unknown = [...holdings.misses.values()].filter(({ heldBy }) => heldBy === undefined);
    return unknown.length === 0
      ? { status: "ok", facts }
      : { status: "partial", detail: explainUnknown(view, unknown), facts };
  }

  return { read };
}

function awaitsName({ process, container }: Holder): boolean {
  return container === undefined && isRootlessRelay(process);
}

function sameHoldings(a: Holdings, b: Holdings): boolean {
  return sameEntries(a.claims, b.claims) && sameEntries(a.misses, b.misses);
}

function sameEntries<T>(a: ReadonlyMap<number, T>, b: ReadonlyMap<number, T>): boolean {
  return a.size === b.size && [...a.keys()].every((inode) => a.get(inode) === b.get(inode));
}
