// Runs on a test's host, and places real transactions between the steps of a reading.
import assert from "node:assert/strict";
import { CHANGE_GROUP, createJournal } from "../../../collectors/netfilter/kernel/journal.ts";
import { connectNfTables } from "../../../collectors/netfilter/kernel/nf-tables.ts";
import { createMirror } from "../../../collectors/netfilter/mirror/mirror.ts";
import { NOWHERE } from "../../../collectors/netfilter/mirror/surroundings.ts";
import { NETLINK_NETFILTER, openNetlink, subscribe } from "../../../collectors/netlink/socket.ts";
import { createRulesetParser } from "../../../lib/ruleset/parse.ts";
import { output } from "../../support/processes.ts";
import { chainName, endpointRules, natFile } from "../support/busy-node.ts";

const restore = (chains, rules) => output(["iptables-nft-restore", "--noflush"], { input: natFile(chains, rules) });
const noTool = (command) => assert.fail(`${command} was run`);

function openMirror(beforeEachLook = async () => {}) {
  const kernel = connectNfTables(openNetlink(NETLINK_NETFILTER));
  const journal = createJournal(kernel, subscribe(NETLINK_NETFILTER, [CHANGE_GROUP]));
  const catchUp = (visit) => beforeEachLook().then(() => journal.catchUp(visit));
  const mirror = createMirror(kernel, { ...journal, catchUp }, noTool);
  const parse = createRulesetParser();
  let before = new Set();
  return async () => {
    const { tables } = parse({ tables: await mirror(NOWHERE), ipsets: [] });
    const chains = [...tables[0].chains.values()];
    const fresh = chains.filter((chain) => !before.has(chain)).map(({ name }) => name);
    before = new Set(chains);
    const text = chains.flatMap(({ rules }) => rules.map((rule) => rule.text)).join("\n");
    return { text, fresh, requests: kernel.requests() };
  };
}

export async function readUnderRewrites() {
  const chains = ["ONE", "TWO"];
  let lastPort = 0;
  async function rewrite() {
    lastPort++;
    await restore(
      chains,
      chains.map((chain) => `-A ${chain} -p tcp --dport ${lastPort} -j RETURN`),
    );
  }
  await rewrite();
  const { text } = await openMirror(rewrite)();
  return { text, lastPort };
}

export async function readAroundMoves() {
  const move = (service, pod) => restore([chainName("SEP", service, 0)], endpointRules(service, 0, pod));
  await restore(["KUBE-MARK-MASQ"], []);
  for (const service of [0, 1]) await move(service, "10.244.0.1");
  await restore(
    ["KUBE-NODEPORTS", "KUBE-SERVICES"],
    [
      `-A KUBE-NODEPORTS -p tcp --dport 30000 -j ${chainName("SEP", 0, 0)}`,
      `-A KUBE-SERVICES -d 10.96.0.1 -p tcp -m comment --comment "a/b cluster IP" -j ${chainName("SEP", 1, 0)}`,
    ],
  );
  const read = openMirror();
  return [
    await read(),
    await move(1, "10.244.0.8").then(read),
    await move(0, "10.244.0.9").then(read),
    await move(0, "10.244.0.9").then(read),
  ];
}
