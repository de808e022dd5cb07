import type { View } from "../node/view.ts";
import { startSearch, stillHolds } from "../owners/descriptors.ts";
import type { Holder } from "../owners/facts.ts";
import { heldListener } from "../owners/held-listener.ts";
import { createNameReader, nameProcess } from "../owners/names.ts";
import { byClaim, createProcessTable } from "../owners/process.ts";
import { bestClaim, type SocketHolder } from "../owners/search.ts";
import type { Listener } from "../sockets/facts.ts";
import type { HeldListener } from "./facts.ts";

/** A container's first process is nearly always among its lowest pids, and it may have thousands. */
const CANDIDATES = 16;

export interface HolderFinder {
  /** Undefined if all its processes have gone. */
  ofNamespace(pids: readonly number[]): Holder | undefined;
  /** Only the namespace's own processes are searched. */
  ofListeners(listeners: readonly Listener[], pids: readonly number[]): Promise<HeldListener[]>;
}

/** Each call starts a reading. One readlink confirms a holder that the last reading found. */
export function createHolderFinder(view: View, nodeName: string): () => HolderFinder {
  const { proc } = view.files;
  const readNames = createNameReader(view);
  const nextProcessReader = createProcessTable(view);
  let claims = new Map<number, SocketHolder>();

  return () => {
    const [names, read, earlier] = [readNames(), nextProcessReader(), claims];
    claims = new Map();

    function ofNamespace(pids: readonly number[]): Holder | undefined {
      const processes = pids.slice(0, CANDIDATES).flatMap((pid) => read(pid) ?? []);
      const holders = processes.sort(byClaim).map((process) => nameProcess(process, names, nodeName));
      // A runtime's own process may be in the namespace for a moment, and is older than any that it starts.
      return holders.find(({ container, podUid }) => container ?? podUid) ?? holders[0];
    }

    function held(listener: Listener): HeldListener {
      const claim = claims.get(listener.inode);
      return claim === undefined ? listener : heldListener(view, listener, claim, names, nodeName);
    }

    async function ofListeners(listeners: readonly Listener[], pids: readonly number[]): Promise<HeldListener[]> {
      const sought = new Set<number>();
      for (const { inode } of listeners) {
        const descriptor = earlier.get(inode)?.descriptor;
        const claim = descriptor && stillHolds(proc, descriptor, inode) ? bestClaim([descriptor], read) : undefined;
        if (claim === undefined) sought.add(inode);
        else claims.set(inode, claim);
      }
      if (sought.size > 0) {
        const search = startSearch(proc, sought);
        await search.skim(pids);
        if (search.found.size < sought.size) await search.finish(pids);
        for (const [inode, descriptors] of search.found) {
          const claim = bestClaim(descriptors, read);
          if (claim !== undefined) claims.set(inode, claim);
        }
      }
      return listeners.map(held);
    }

    return { ofNamespace, ofListeners };
  };
}
