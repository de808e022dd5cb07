// Follows the UDP sockets of the client range from scan to scan, and writes into the facts which ports came back after
// their owner's restart.
import type { Facts } from "../../collectors/facts.ts";
import type { SocketFacts } from "../../collectors/sockets/facts.ts";
import { entryOf } from "../../lib/memoize.ts";
import { lastingOwnerKey } from "../report/lasting-names.ts";
import type { Owner, Report } from "../report/model.ts";
import { reboundPorts } from "../report/restarts.ts";

/** Of the owners that hold no such socket now, the latest are remembered. */
const MOST_ABSENT_OWNERS = 256;

interface Held {
  readonly pid: number;
  /** Missing for a port that is known from a report. */
  readonly inode?: number;
  isServer?: boolean;
  /** Its owner has since been seen without it. */
  readonly isGone?: true;
}

type HeldByOwner = Map<string, Map<number, Held>>;

function createFiler(into: HeldByOwner): (owner: Owner, port: number, held: Held) => void {
  const byPid = new Map<number, Map<number, Held>>();
  return (owner, port, held) => {
    const ports = entryOf(byPid, held.pid, () => entryOf(into, lastingOwnerKey(owner), () => new Map()));
    if (!ports.has(port)) ports.set(port, held);
  };
}

function heldInFacts({ listeners, ephemeralPorts: [low, high] }: SocketFacts, { owners }: Facts): HeldByOwner {
  const found: HeldByOwner = new Map();
  const file = createFiler(found);
  for (const { protocol, port, inode } of listeners) {
    const holder = protocol === "udp" && low <= port && port <= high ? owners?.holders[inode] : undefined;
    if (holder?.pid !== undefined) file(holder as Owner, port, { pid: holder.pid, inode });
  }
  return found;
}

function heldInReport({ ports }: Report, [low, high]: SocketFacts["ephemeralPorts"]): HeldByOwner {
  const found: HeldByOwner = new Map();
  const file = createFiler(found);
  for (const { protocol, port, kind, owner, ephemeral } of ports) {
    if (protocol === "udp" && kind === "socket" && low <= port && port <= high && owner.pid !== undefined)
      file(owner, port, { pid: owner.pid, isServer: !ephemeral });
  }
  return found;
}

/** Marks the servers among one owner's ports, and gives what to remember of that owner. */
function follow(before: ReadonlyMap<number, Held>, now: ReadonlyMap<number, Held>): Map<number, Held> {
  // A socket that passes to a child, as when the oldest worker ends, was not bound again.
  const pidsOf = (ports: typeof now, others: typeof now): Map<number, number> =>
    new Map(
      [...ports].flatMap(([port, { pid, inode }]) =>
        inode !== undefined && others.get(port)?.inode === inode ? [] : [[port, pid]],
      ),
    );
  const rebound = new Set(reboundPorts(pidsOf(before, now), pidsOf(now, before)));
  for (const [port, held] of now) held.isServer = rebound.has(port) || before.get(port)?.isServer === true;

  // The new process may bind its port some scans after it starts, so the processes that ended last are remembered. To
  // remember more would turn a client that runs every minute into a server, by chance.
  const running = new Set([...now.values()].map(({ pid }) => pid));
  const gone = [...before].filter(([port, { pid, isServer }]) => !now.has(port) && (isServer || !running.has(pid)));
  const hasNewlyEnded = gone.some(([, { isGone }]) => !isGone);
  const kept = gone.filter(([, { isServer, isGone }]) => isServer || !(isGone && hasNewlyEnded));
  return new Map([...kept.map(([port, held]): [number, Held] => [port, { ...held, isGone: true }]), ...now]);
}

/**
 * For the agent, on every scan. `earlier` is the last report of its previous run, whose servers stay servers. `sockets`
 * keeps its identity for as long as nothing changes.
 */
export function createReboundWatch(earlier?: Report): (facts: Facts) => Facts {
  let unread = earlier;
  let known: HeldByOwner = new Map();
  let serverInodes = new Set<number | undefined>();
  let last: { from: SocketFacts; owners: Facts["owners"]; result: SocketFacts } | undefined;

  function serversIn(sockets: SocketFacts, facts: Facts): number[] {
    if (unread) known = heldInReport(unread, sockets.ephemeralPorts);
    unread = undefined;
    const current = heldInFacts(sockets, facts);
    for (const [owner, now] of current) {
      const kept = follow(known.get(owner) ?? new Map(), now);
      // Set anew, so that the owners that have been absent for longest come first.
      known.delete(owner);
      known.set(owner, kept);
      for (const { inode, isServer } of now.values()) if (isServer) serverInodes.add(inode);
    }
    for (const owner of [...known.keys()].slice(0, -(current.size + MOST_ABSENT_OWNERS))) known.delete(owner);
    // By inode, so that a server stays one while its owner cannot be read.
    const servers = sockets.listeners.filter(({ protocol, inode }) => protocol === "udp" && serverInodes.has(inode));
    serverInodes = new Set(servers.map(({ inode }) => inode));
    return [...new Set(servers.map(({ port }) => port))];
  }

  return (facts) => {
    const { sockets, owners } = facts;
    if (sockets === undefined) return facts;
    if (last?.from !== sockets || last.owners !== owners) {
      const reboundUdpPorts = serversIn(sockets, facts);
      last = {
        from: sockets,
        owners,
        result: reboundUdpPorts.length === 0 ? sockets : { ...sockets, reboundUdpPorts },
      };
    }
    return last.result === sockets ? facts : { ...facts, sockets: last.result };
  };
}
