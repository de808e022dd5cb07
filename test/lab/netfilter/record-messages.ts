// Records what the kernel answers over netlink for test/fixtures/netfilter/rules.nft, as messages.txt beside it:
//   unshare --net node --import tsx test/lab/netfilter/record-messages.ts
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { connectNfTables } from "../../../collectors/netfilter/kernel/nf-tables.ts";
import { NETLINK_NETFILTER, openNetlink } from "../../../collectors/netlink/socket.ts";

const FOLDER = "test/fixtures/netfilter";
const kernel = connectNfTables(openNetlink(NETLINK_NETFILTER));
assert.deepEqual(kernel.tables(), [], "run it in a network namespace of its own");
execFileSync("nft", ["-f", `${FOLDER}/rules.nft`]);

const [table] = kernel.tables();
const lines = [];
const record = (kind, name) => (message) => lines.push(`${kind} ${name} ${message.bytes().toString("base64")}\n`);
const [chains, sets] = [[], new Set<string>()];
kernel.chains(table, (chain) => chains.push(chain.get(3).text()));
for (const chain of chains)
  kernel.rules(table, chain, (rule) => {
    record("rule", chain)(rule);
    for (const item of rule.get(4).items()) {
      const set = item.get(2)?.get({ lookup: 1, dynset: 1, objref: 4 }[item.get(1).text()]);
      if (set !== undefined) sets.add(set.text());
    }
  });
for (const set of sets) {
  record("set", set)(kernel.set(table, set));
  kernel.elements(table, set, record("elements", set));
}
kernel.objects(table, record("object", table.name));
writeFileSync(`${FOLDER}/messages.txt`, lines.join(""));
