// Thousands of ports may differ in nothing that a verdict depends on. These keys tell which, so that each kind is
// worked out once, and its lists are one object in memory and in the compact report.
import { createRangesNumbering } from "../../lib/ip/ranges.ts";
import { entryOf } from "../../lib/memoize.ts";
import { itemsAt, segmentsOf } from "../walk/segments.ts";
import type { PortEntry } from "./group-ports.ts";
import type { ListenerIndex } from "./listeners.ts";
import type { InterfaceOutcomes, PortOutcome } from "./outcomes.ts";

export interface Likeness {
  /** For all but the entry's own outcomes. Undefined if it shares its port with another program's sockets. */
  ofEntry(entry: PortEntry): string | undefined;
  /** Undefined if one is in doubt, or is led to a socket: what becomes of those depends on more than the outcome. */
  ofOutcomes(outcomes: readonly PortOutcome[]): string | undefined;
}

/** Makes a function that gives two ports one number if every outcome that no forward claims holds both or neither. */
function createPortClasses(byInterface: readonly InterfaceOutcomes[]): (port: bigint) => number {
  const idOf = createRangesNumbering();
  const sets = byInterface.flatMap(({ outcomes, refusedByInput }) => [
    ...outcomes.filter(({ claim, doubt }) => claim === undefined || doubt !== undefined),
    ...refusedByInput,
  ]);
  const segments = segmentsOf([...new Map(sets.map(({ port }) => [idOf(port), port]))], ([, ports]) => ports);
  const bySegment = new Map<unknown, number>();
  const byMembers = new Map<string, number>();
  return (port) => {
    const holding = itemsAt(segments, port);
    if (holding.length === 0) return -1;
    return entryOf(bySegment, holding, () =>
      entryOf(byMembers, holding.map(([id]) => id).join(), () => byMembers.size),
    );
  };
}

export function createLikeness(byInterface: readonly InterfaceOutcomes[], listeners: ListenerIndex): Likeness {
  const classOf = createPortClasses(byInterface);
  const idOf = createRangesNumbering();
  return {
    ofEntry({ protocol, kind, ports, listeners: own }): string | undefined {
      if (own.length > 0 && own.length < listeners.on(protocol, Number(ports[0])).length) return undefined;
      let key = `${protocol} ${kind} ${classOf(ports[0])}`;
      for (const { sockets } of own)
        for (const { address, v6only, device } of sockets) key += ` ${address} ${v6only} ${JSON.stringify(device)}`;
      return key;
    },
    ofOutcomes(outcomes): string | undefined {
      let [key, last] = ["", ""];
      for (const { fate, doubt, isForeign, source, among, destination } of outcomes) {
        if (fate === "local" || doubt !== undefined) return undefined;
        // Those say nothing of the node's own addresses.
        if (isForeign) continue;
        const next = ` ${fate} ${idOf(source)} ${among?.id} ${idOf(destination)}`;
        // A Service's endpoints come one after another, and their number makes no difference.
        if (next !== last) key += next;
        last = next;
      }
      return key;
    },
  };
}
