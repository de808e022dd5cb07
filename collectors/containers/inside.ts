// What /proc/PID/net shows of a namespace.
import { attempt } from "../../lib/attempt.ts";
import { compareAddresses } from "../../lib/ip/address.ts";
import { includesAddress } from "../../lib/ip/cidr.ts";
import { LINK_LOCAL, LOOPBACK } from "../../lib/ip/well-known.ts";
import { type FileTree, required, unlessAbsent } from "../node/files.ts";
import type { View } from "../node/view.ts";
import type { Listener } from "../sockets/facts.ts";
import { readSteadily } from "../sockets/steady.ts";
import { openTables } from "../sockets/tables.ts";
import { parseFibTrie, parseInet6Addresses } from "./addresses.ts";
import { namespaceOf } from "./namespaces.ts";

export interface Inside {
  readonly addresses: string[];
  /** By the name of the table's file. */
  readonly tables: ReadonlyMap<string, readonly Listener[]>;
}

function readAddresses(net: FileTree): string[] {
  const ipv4 = parseFibTrie(required(net.text("fib_trie")));
  const ipv6 = parseInet6Addresses(unlessAbsent(net.text("if_inet6")) ?? "");
  const all = new Set([...ipv4, ...ipv6]);
  const isRoutable = (address: string): boolean =>
    !includesAddress(LOOPBACK, address) && !(address.includes(":") && includesAddress(LINK_LOCAL, address));
  return [...all].filter(isRoutable).sort(compareAddresses);
}

/** To list a table the kernel walks the whole machine's sockets, so it pays to ask first which ones are empty. */
function emptyTables(net: FileTree): Set<string> {
  const counts = `${net.record("sockstat").value}\n${net.record("sockstat6").value}`;
  return new Set([...counts.matchAll(/^((?:TCP|UDP)6?): inuse 0\b/gm)].map(([, name = ""]) => name.toLowerCase()));
}

function readThrough(view: View, net: FileTree, before: Inside | undefined): Inside {
  const empty = emptyTables(net);
  const tables = new Map<string, readonly Listener[]>();
  for (const table of openTables({ ...view, net }, false).tables) {
    const name = table.path.slice(net.path("").length);
    if (!empty.has(name)) tables.set(name, readSteadily(table, before?.tables.get(name)).listeners);
  }
  return { addresses: readAddresses(net), tables };
}

/** Far cheaper than reading its sockets. False if it cannot be told. */
export function hasSameAddresses(view: View, pid: number | undefined, { addresses }: Inside): boolean {
  return attempt(() => readAddresses(view.files.proc.under(`${pid}/net`)).join()) === addresses.join();
}

/** Reads through the first of `pids` that stays in the namespace meanwhile. Undefined if none does: it has ended. */
export function readInside(
  view: View,
  id: number,
  pids: readonly number[],
  before: Inside | undefined,
): Inside | undefined {
  for (const pid of pids) {
    const net = view.files.proc.under(`${pid}/net`);
    try {
      const inside = readThrough(view, net, before);
      if (namespaceOf(net) === id) return inside;
    } catch (error) {
      if (namespaceOf(net) === id) throw error;
    }
  }
  return undefined;
}
