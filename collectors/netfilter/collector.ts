import { codeOf, messageOf } from "../../lib/errors.ts";
import type { NetfilterFacts } from "../../lib/ruleset/dumps.ts";
import { rulesetOf } from "../../lib/ruleset/parse.ts";
import type { CollectOptions, Collector, Reading } from "../collector.ts";
import { NETLINK_NETFILTER, openNetlink, subscribe } from "../netlink/socket.ts";
import type { NetworkFacts } from "../network/facts.ts";
import { filesUnder } from "../node/files.ts";
import { saveIpsets } from "./dump/iptables.ts";
import { dumpLegacy } from "./dump/legacy.ts";
import { createToolReader, type NfTablesDump } from "./dump/nf-tables.ts";
import { NEEDS_PRIVILEGE, type RunTool, runTool, ToolError } from "./dump/tool.ts";
import { createIpsetReader } from "./kernel/ipsets.ts";
import { CHANGE_GROUP, createJournal } from "./kernel/journal.ts";
import { connectNfTables } from "./kernel/nf-tables.ts";
import { createMirror } from "./mirror/mirror.ts";
import { createSurroundings } from "./mirror/surroundings.ts";

const MOST_SCANS_SKIPPED = 8;
const COSTLY_FAULTS: readonly ToolError["reason"][] = ["broken", "crashed", "timed out"];
const IPSET_NAME = / --(?:match|add|del|map)-set (\S+)/g;

interface Needed {
  readonly network?: NetworkFacts | undefined;
}

interface Readers {
  nfTables(network: NetworkFacts | undefined): Promise<NfTablesDump>;
  ipsets(names: readonly string[]): Promise<string>;
  close(): void;
}

async function openReaders(run: RunTool, mayUseNetlink: boolean): Promise<Readers> {
  const socket = mayUseNetlink ? await openNetlink(NETLINK_NETFILTER) : undefined;
  if (socket === undefined) return { nfTables: createToolReader(run), ipsets: () => saveIpsets(run), close(): void {} };
  const changes = await subscribe(NETLINK_NETFILTER, [CHANGE_GROUP]);
  const kernel = connectNfTables(socket);
  const readMirror = createMirror(kernel, createJournal(kernel, changes), run);
  const readIpsets = createIpsetReader(socket);
  const surroundingsOf = createSurroundings();
  return {
    nfTables: (network) => readMirror(surroundingsOf(network)),
    ipsets: async (names) => readIpsets(names),
    close(): void {
      socket.close();
      changes?.close();
    },
  };
}

function sameFacts(a: NetfilterFacts, b: NetfilterFacts): boolean {
  const texts = ({ iptables, nftables, ipsets }: NetfilterFacts): string[] => [
    ...iptables.flatMap(({ backend, family, text }) => [backend, `${family}`, text]),
    ...nftables,
    ipsets,
  ];
  const [left, right] = [texts(a), texts(b)];
  return left.length === right.length && left.every((text, index) => text === right[index]);
}

function detailOf(error: unknown): string {
  return codeOf(error) === "EPERM" ? `The kernel refuses to list its rules. ${NEEDS_PRIVILEGE}` : messageOf(error);
}

export function createNetfilterCollector({ paths, netlink }: CollectOptions): Collector<NetfilterFacts, Needed> {
  const closing = new AbortController();
  const run: RunTool = (command, ...args) => runTool(command, args, closing.signal);
  let readers: Readers | undefined;
  let ipsetNames: readonly string[] = [];
  let last: NetfilterFacts | undefined;
  let backOff: { reading: Reading<NetfilterFacts>; failures: number; scansToSkip: number } | undefined;

  async function readRules({ network }: Needed): Promise<{ facts?: NetfilterFacts; error?: unknown }> {
    readers ??= await openReaders(run, netlink);
    const nfTables = await readers.nfTables(network);
    const iptables = [...nfTables.iptables, ...(await dumpLegacy(run, filesUnder(paths.procfs)))];
    const isUnchanged =
      last?.iptables.length === iptables.length &&
      iptables.every((dump, index) => dump.text === last?.iptables[index]?.text);
    if (!isUnchanged)
      ipsetNames = iptables.flatMap(({ text }) => Array.from(text.matchAll(IPSET_NAME), ([, name = ""]) => name));
    let error: unknown;
    let ipsets = "";
    try {
      if (ipsetNames.length > 0) ipsets = await readers.ipsets(ipsetNames);
    } catch (thrown) {
      // The other rules still stand, and only the verdicts that need a set are unknown.
      error = thrown;
    }
    const facts: NetfilterFacts = { iptables, nftables: [...nfTables.nftables], ipsets };
    if (last === undefined || !sameFacts(last, facts)) {
      last = undefined;
      rulesetOf(facts);
      last = facts;
    }
    return { facts: last, error };
  }

  return {
    async read(needed): Promise<Reading<NetfilterFacts>> {
      if (backOff !== undefined && backOff.scansToSkip-- > 0) return backOff.reading;
      const { facts, error } = await readRules(needed).catch((thrown: unknown) => ({
        facts: undefined,
        error: thrown,
      }));
      if (error === undefined) {
        backOff = undefined;
        return { status: "ok", facts };
      }
      const reading: Reading<NetfilterFacts> = { status: "failed", detail: detailOf(error), facts };
      const failures = (backOff?.failures ?? 0) + 1;
      const isCostly = error instanceof ToolError && COSTLY_FAULTS.includes(error.reason);
      // Rules from an earlier scan must not pass as current while we wait.
      backOff = {
        reading: { ...reading, facts: undefined },
        failures,
        scansToSkip: isCostly ? Math.min(2 ** (failures - 1) - 1, MOST_SCANS_SKIPPED) : 0,
      };
      return reading;
    },
    close(): void {
      closing.abort();
      readers?.close();
    },
  };
}
