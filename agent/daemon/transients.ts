// What becomes of the listeners that only a sweep saw: each is judged once, logged, and kept for a while.
import type { CollectOptions } from "../../collectors/collector.ts";
import type { Facts } from "../../collectors/facts.ts";
import { type Sweeper, startSweeper } from "../../collectors/sweeps/sweeper.ts";
import type { Logger } from "../../lib/log.ts";
import { counted, listed } from "../../lib/text.ts";
import type { Analyzer } from "../audit/analyzer.ts";
import { exposeTransient, type TransientPort } from "../exposure/transient.ts";
import { ownerName, portName } from "../report/describe.ts";
import type { AgentState } from "../report/model.ts";
import { subjectOf } from "../rules/support/naming.ts";

const KEPT_MS = 15 * 60_000;
const MOST_KEPT = 150;
const MOST_OF_ONE_OWNER = 30;
const ROOM_FOR_NEW_OWNERS = 30;
const MOST_LINES = 30;

export interface TransientWatch {
  /** Called after each scan's collectors. Gives the very same list for as long as nothing comes or expires. */
  update(facts: Facts): Promise<readonly TransientPort[]>;
  state(): AgentState["sweeps"];
  close(): void;
}

/**
 * The newest sighting of each port and owner, within the limits. An alert may rest on one that is kept, so it stays
 * until it expires, and the last of the room is for owners that have none yet.
 */
export function keepTransient(
  kept: readonly TransientPort[],
  fresh: readonly TransientPort[],
  now: number,
): readonly TransientPort[] {
  const isLive = ({ lastSeen }: TransientPort): boolean => now - lastSeen < KEPT_MS;
  if (fresh.length === 0 && kept.every(isLive)) return kept;
  const slots = new Map<string, TransientPort>();
  const countByOwner = new Map<string | undefined, number>();
  for (const port of [...kept, ...fresh].filter(isLive)) {
    const owner = subjectOf(port.owner);
    const slot = `${port.protocol} ${port.hasRandomNumber || port.port} ${port.exposure} ${owner}`;
    const earlier = slots.get(slot);
    if (earlier === undefined) {
      const count = countByOwner.get(owner) ?? 0;
      const room = count === 0 ? MOST_KEPT : MOST_KEPT - ROOM_FOR_NEW_OWNERS;
      if (slots.size >= room || count >= MOST_OF_ONE_OWNER) continue;
      countByOwner.set(owner, count + 1);
    }
    if (earlier === undefined || earlier.lastSeen < port.lastSeen) slots.set(slot, port);
  }
  return [...slots.values()];
}

function logTransient(log: Logger, ports: readonly TransientPort[], count: number, described: number): void {
  for (const found of ports.slice(0, MOST_LINES)) {
    const { protocol, port, kind, exposure, owner, binds } = found;
    log.info(
      { event: "transient", protocol, port, kind, exposure, owner },
      `${portName(found)} of ${ownerName(owner)} listened on ${listed(binds, 3)} between two scans (${exposure}).`,
    );
  }
  if (ports.length > MOST_LINES || count > described) {
    log.info({ event: "transient", count }, `In all, ${counted(count, "listener")} came and went between two scans.`);
  }
}

export function createTransientWatch(
  options: Omit<CollectOptions, "continuous">,
  intervalMs: number,
  analyzer: Analyzer,
  log: Logger,
): TransientWatch {
  let sweeper: Sweeper | undefined;
  let kept: readonly TransientPort[] = [];
  let listeners = 0;
  let isClosed = false;

  return {
    async update(facts) {
      const { sockets, node } = facts;
      if (sockets !== undefined && intervalMs > 0) {
        sweeper ??= await startSweeper(options, intervalMs, { nodeName: node.name, sockets });
        if (isClosed) sweeper?.close();
      }
      const { kept: departed = [], count = 0 } = (sockets && sweeper?.afterScan(sockets)) ?? {};
      listeners += count;
      const fresh = departed.length === 0 ? [] : exposeTransient(facts, analyzer.expose(facts).reachability, departed);
      logTransient(log, fresh, count, departed.length);
      kept = keepTransient(kept, fresh, Date.now());
      return kept;
    },
    state: () => sweeper && { transientListeners: listeners, intervalSeconds: sweeper.intervalSeconds() },
    close(): void {
      isClosed = true;
      sweeper?.close();
    },
  };
}
