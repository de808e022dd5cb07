import { attempt } from "../../lib/attempt.ts";
import { codeOf, messageOf } from "../../lib/errors.ts";
import type { CollectOptions, Collector, Reading } from "../collector.ts";
import type { View } from "../node/view.ts";
import type { Listener, SocketFacts } from "./facts.ts";
import { readSteadily } from "./steady.ts";
import { openTables, type SocketTable } from "./tables.ts";

export const DEFAULT_EPHEMERAL_PORTS: SocketFacts["ephemeralPorts"] = [32768, 60999];

const PORT_RANGE = "sys/net/ipv4/ip_local_port_range";

const PROC_ONLY_NOTE =
  "Read from /proc, which does not tell IPV6_V6ONLY or a bound device: a socket on :: is taken to answer on IPv4 too.";

export function createSocketCollector(options: CollectOptions, view: View): Collector<SocketFacts> {
  const { tables, close } = openTables(view, options.netlink);
  const rows = new Map<SocketTable, readonly Listener[]>();
  let facts: SocketFacts | undefined;

  /** Tells whether they changed. */
  function keepRows(table: SocketTable, listeners: readonly Listener[] | undefined): boolean {
    if (listeners === rows.get(table)) return false;
    if (listeners === undefined) rows.delete(table);
    else rows.set(table, listeners);
    return true;
  }

  function publish(ephemeralPorts: SocketFacts["ephemeralPorts"]): SocketFacts {
    const listeners = [...rows.values()].flat().sort((a, b) => a.port - b.port || a.inode - b.inode);
    facts = { listeners, ephemeralPorts };
    return facts;
  }

  async function read(): Promise<Reading<SocketFacts>> {
    const problems: string[] = [];
    let changed = false;
    let note = options.netlink && view.live ? undefined : PROC_ONLY_NOTE;
    for (const table of tables) {
      try {
        const { listeners, source } = readSteadily(table, rows.get(table));
        changed = keepRows(table, listeners) || changed;
        if (source === "proc" && table.protocol !== "sctp" && listeners.length > 0) note = PROC_ONLY_NOTE;
      } catch (error) {
        changed = keepRows(table, undefined) || changed;
        problems.push(`Cannot read ${table.path}: ${codeOf(error) ?? messageOf(error)}.`);
      }
    }
    // /proc/sys/net always answers for the reader's namespace.
    const range = view.live && !view.sharesNetwork ? undefined : view.files.proc.text(PORT_RANGE);
    if (range?.problem !== undefined && range.problem !== "absent")
      problems.push(`Cannot read ${view.files.proc.path(PORT_RANGE)}: ${codeOf(range.error)}.`);
    const ephemeralPorts = parseEphemeralPorts(range?.value ?? "");
    const current =
      facts === undefined || changed || `${ephemeralPorts}` !== `${facts.ephemeralPorts}`
        ? publish(ephemeralPorts)
        : facts;

    if (problems.length > 0) {
      const detail = `${problems.join(" ")} Check that --path.procfs names the node's /proc, and that portscope may read it.`;
      const sawNothing = problems.length > 1 && current.listeners.length === 0;
      return sawNothing ? { status: "failed", detail } : { status: "partial", detail, facts: current };
    }
    return { status: "ok", detail: note, facts: current };
  }

  function dropClosed(inodes: ReadonlySet<number>): SocketFacts | undefined {
    let changed = false;
    for (const [table, listeners] of rows) {
      if (!listeners.some(({ inode }) => inodes.has(inode))) continue;
      const now = attempt(() => readSteadily(table, listeners).listeners) ?? listeners;
      const open = new Set(now.map(({ inode }) => inode));
      const kept = listeners.filter(({ inode }) => open.has(inode) || !inodes.has(inode));
      if (kept.length < listeners.length) changed = keepRows(table, kept);
    }
    return changed && facts !== undefined ? publish(facts.ephemeralPorts) : facts;
  }

  return { read, recheck: dropClosed, close };
}

function parseEphemeralPorts(text: string): SocketFacts["ephemeralPorts"] {
  const range = /^(\d{1,5})\s+(\d{1,5})\s*$/.exec(text);
  return range === null ? DEFAULT_EPHEMERAL_PORTS : [Number(range[1]), Number(range[2])];
}
