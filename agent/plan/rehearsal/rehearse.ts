// Copies the node's rules into our own namespace, has the real tools make the change there, and reads what comes of it.
import { spawnSync } from "node:child_process";
import { createNetfilterCollector } from "../../../collectors/netfilter/collector.ts";
import { connectNfTables, type KernelTable } from "../../../collectors/netfilter/kernel/nf-tables.ts";
import { NETLINK_NETFILTER, type NetlinkSocket, openNetlink } from "../../../collectors/netlink/socket.ts";
import { copyTable } from "../../../collectors/rulecopy/dump.ts";
import { attempt } from "../../../lib/attempt.ts";
import { codeOf, messageOf } from "../../../lib/errors.ts";
import type { NetfilterFacts, TableFacts } from "../../../lib/ruleset/facts.ts";
import { restoreIpsets } from "./ipsets.ts";
import { makeLinks } from "./links.ts";
import { makeAccount, makeStandIn, restoreTable } from "./nf-tables.ts";
import { digestOf, keyOf, type RehearsalReply, type RehearsalRequest } from "./protocol.ts";

const TOOL_SECONDS = 60;
/** Refusals that no flaw in the copy can have caused, and those that the namespace itself may have. */
const OF_THE_FILE = /syntax error|unknown option|Bad argument|COMMIT expected/;
const OF_THE_NAMESPACE =
  /resolve hostname|host\/network .* not found|Message too long|not permitted|Permission denied|No buffer space/;

const kernelKey = (table: Pick<KernelTable, "family" | "name">): string => keyOf({ ...table, dialect: "nftables" });

/** What the tool said, if it refused. Throws if it gave no answer. */
function refusalOf([command = "", ...args]: readonly string[], input = ""): string | undefined {
  const options = {
    input,
    encoding: "utf8",
    timeout: TOOL_SECONDS * 1000,
    killSignal: "SIGKILL",
    maxBuffer: 1 << 28,
  } as const;
  const { error, status, signal, stderr } = spawnSync(command, args, {
    ...options,
    env: { ...process.env, LC_ALL: "C" },
  });
  if (codeOf(error) === "ENOENT")
    throw new Error(`${command} is not on the PATH. Install it, and have /usr/sbin on the PATH`);
  if (status === null)
    throw new Error(`${command} ${error ? `did not finish (${codeOf(error)})` : `crashed with ${signal}`}`);
  return status === 0 ? undefined : stderr.trimEnd();
}

/** Gives why each part, by its key, is not as on the node. */
function rebuild(socket: NetlinkSocket, request: RehearsalRequest): Map<string, string> {
  const { network, copy, outlines, legacy, namesHandles } = request;
  const flaws = new Map<string, string>();
  for (const name of makeLinks(network.interfaces)) flaws.set(`interface ${name}`, "the kernel refuses it");
  for (const name of restoreIpsets(socket, copy.ipsets)) flaws.set(`ipset ${name}`, "the kernel refuses it");
  for (const table of copy.tables) {
    try {
      restoreTable(socket, table, namesHandles);
    } catch (error) {
      const isTooLarge = codeOf(error) === "EMSGSIZE";
      flaws.set(kernelKey(table), isTooLarge ? "one so large takes root, with CAP_NET_ADMIN" : messageOf(error));
    }
  }
  const copied = new Set(copy.tables.map(kernelKey));
  for (const outline of outlines.filter(({ dialect }) => dialect !== "iptables-legacy")) {
    const key = keyOf(outline);
    if (!copied.has(key))
      flaws.set(key, "the rulecopy collector has not read it, as in a snapshot of an older release");
    if (flaws.has(key)) makeStandIn(socket, outline);
  }
  for (const [command, text] of legacy) {
    for (const [, name = ""] of text.matchAll(/--nfacct-name +(\S+)/g)) makeAccount(socket, name);
    const refusal = refusalOf([command], text);
    if (refusal !== undefined) throw new Error(`The node's legacy rules cannot be rebuilt: ${refusal}`);
  }
  return flaws;
}

export async function rehearse(request: RehearsalRequest): Promise<RehearsalReply> {
  const { network, copy, outlines, commands, procfs } = request;
  // It stays open: a table that a program owns lasts as long as that program's socket.
  const socket = openNetlink(NETLINK_NETFILTER);
  const kernel = connectNfTables(socket);
  const listTables = (): KernelTable[] => (kernel.generation() === undefined ? [] : kernel.tables());
  if (listTables().length > 0) throw new Error("The new namespace has rules already, so it is not new");
  const collector = createNetfilterCollector({
    paths: { procfs, sysfs: "/sys", rootfs: "/" },
    disabled: [],
    netlink: true,
    continuous: false,
  });
  async function read(): Promise<NetfilterFacts> {
    const { status, facts, detail } = await collector.read({ network });
    if (status !== "ok") throw new Error(`The copy of the rules cannot be read. ${detail}`);
    return facts;
  }

  const flaws = rebuild(socket, request);
  const before = new Map((await read()).tables.map((table) => [keyOf(table), table]));
  for (const outline of outlines) {
    const [key, table] = [keyOf(outline), before.get(keyOf(outline))];
    const isSame = table !== undefined && digestOf(table) === outline.digest;
    if (!isSame && !flaws.has(key)) flaws.set(key, "its copy reads back differently");
  }
  const known = new Set(outlines.map(keyOf));
  for (const key of before.keys())
    if (!known.has(key)) throw new Error(`The copy has ${key}, which the node's rules lack`);
  const contentOf = (table: KernelTable): string | undefined =>
    attempt(() => copyTable(socket, table, new Set()).messages);
  const made = new Map(listTables().map((table) => [kernelKey(table), table]));
  const flawed = new Map([...made].flatMap(([key, table]) => (flaws.has(key) ? [[key, contentOf(table)]] : [])));
  const flawText = (key: string): string => `The node's ${key} cannot be rebuilt exactly: ${flaws.get(key)}.`;

  for (const command of commands) {
    const refusal = refusalOf(command);
    if (refusal === undefined) continue;
    const isCertain = OF_THE_FILE.test(refusal) || (flaws.size === 0 && !OF_THE_NAMESPACE.test(refusal));
    return { refusal, isCertain, flaws: [...flaws.keys()].map(flawText) };
  }

  const after = await read();
  const now = new Map(listTables().map((table) => [kernelKey(table), table]));
  /** A flaw is harmless in a table that the change leaves alone, deletes, or deletes and makes anew. */
  function outcomeOf(table: TableFacts): TableFacts | string {
    const key = keyOf(table);
    const listed = now.get(key);
    if (listed !== undefined && made.has(key) && listed.handle !== made.get(key)?.handle) return table;
    if (flaws.has(key)) {
      const isAlone = listed ? contentOf(listed) === flawed.get(key) : table === before.get(key);
      if (!isAlone) throw new Error(`${flawText(key)} The change edits that table`);
      return key;
    }
    if (table === before.get(key)) return key;
    const hollow = new Set(copy.tables.find((one) => kernelKey(one) === key)?.hollow);
    const entered = table.chains.find(({ name, rules }) => hollow.has(name) && rules.length === 0);
    if (entered) throw new Error(`The change leads to chain ${entered.name}, whose rules were not read`);
    return table;
  }
  const lacking = after.ipsets.map(({ name }) => `ipset ${name}`).find((key) => flaws.has(key));
  if (lacking !== undefined) throw new Error(flawText(lacking));
  return { tables: after.tables.map(outcomeOf), ipsets: after.ipsets };
}
