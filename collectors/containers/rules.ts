// Whether a container has rules for what comes in. Only a socket that was opened in its namespace can ask, which takes SYS_ADMIN.
import { closeSync, openSync } from "node:fs";
import { attempt } from "../../lib/attempt.ts";
import { connectNfTables } from "../netfilter/kernel/nf-tables.ts";
import { NETLINK_NETFILTER, type NetlinkSocket, openNetlink } from "../netlink/socket.ts";
import { type FileTree, unlessAbsent } from "../node/files.ts";
import { OUR_PROCESS } from "../node/host-files.ts";
import { loadLibc } from "../node/libc.ts";

const CLONE_NEWNET = 0x40000000;
const CHAIN_HOOK = 4;
const HOOK_NUMBER = 1;
/** Forward, output and postrouting. Docker has rules on the last two in every container of a user's network. */
const OUTBOUND_HOOKS = [2, 3, 4];

/** This thread alone enters the namespace, and is back before anything else runs on it. */
function openSocketIn(process: FileTree): NetlinkSocket | undefined {
  const setns = loadLibc().func("int setns(int, int)");
  const opened: number[] = [];
  try {
    for (const owner of [OUR_PROCESS, process]) opened.push(openSync(owner.path("ns/net"), "r"));
    const [home = -1, away = -1] = opened;
    // The way back is tried first.
    if (setns(home, CLONE_NEWNET) !== 0 || setns(away, CLONE_NEWNET) !== 0) return undefined;
    const socket = attempt(() => openNetlink(NETLINK_NETFILTER));
    // Every later reading would be of the container, so there is no going on.
    if (setns(home, CLONE_NEWNET) !== 0) globalThis.process.exit(2);
    return socket;
  } finally {
    for (const descriptor of opened) closeSync(descriptor);
  }
}

function hasInboundChain(socket: NetlinkSocket): boolean {
  const kernel = connectNfTables(socket);
  let found = false;
  for (const table of kernel.generation() === undefined ? [] : kernel.tables())
    kernel.chains(table, (chain) => {
      const hook = chain.get(CHAIN_HOOK)?.get(HOOK_NUMBER)?.number();
      found ||= hook !== undefined && !OUTBOUND_HOOKS.includes(hook);
    });
  return found;
}

/** False also where it cannot be told. */
export function isUnfiltered(process: FileTree): boolean {
  const socket = attempt(() => openSocketIn(process));
  if (socket === undefined) return false;
  const hasLegacyTables = (): boolean =>
    ["ip", "ip6"].some((family) => unlessAbsent(process.text(`net/${family}_tables_names`)));
  const isFiltered = attempt(() => hasLegacyTables() || hasInboundChain(socket));
  socket.close();
  return isFiltered === false;
}
