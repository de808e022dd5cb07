import assert from "node:assert/strict";
import { join } from "node:path";
import { PORTSCOPE } from "../../test/support/processes.ts";
import { scratch } from "../../test/support/scratch.ts";
import { overBaseline } from "../format.ts";
import { AUDIT, cpuTime, interleave } from "../measure.ts";
import { loadNodePorts } from "./nodeports.ts";

const NODE_PORTS = 2000;
const MOST_AUDITS = 3;
const DROP =
  "table inet planned { chain early { type filter hook prerouting priority -300; iifname eth0 tcp dport 30000-32767 drop; }; }\n";

async function measurePlan(node, dialect) {
  await loadNodePorts(node, dialect);
  const argv = [PORTSCOPE, "plan", "--nft", join(scratch({ "change.nft": DROP }), "change.nft")];
  // A fast plan counts only if it is about every port.
  const { complete, changes } = JSON.parse((await node.run([...argv, "--output", "json"])).stdout);
  assert.ok(complete && changes.length >= NODE_PORTS, `the plan has ${changes.length} changes`);
  const { audit, plan } = await interleave(1, {
    audit: () => cpuTime(node, AUDIT),
    plan: () => cpuTime(node, ["sh", "-c", '"$@"; [ $? -lt 2 ]', "sh", ...argv]),
  });
  return { "`plan` over `--audit`": overBaseline(plan, audit, MOST_AUDITS) };
}

const row = (dialect, like) => ({
  load: `As \`${like}\`, with a change that narrows every NodePort`,
  measure: ({ node }) => measurePlan(node, dialect),
  fullOnly: true,
});

export const ROWS = {
  "plan-iptables": row("iptables-nft", "iptables"),
  "plan-nftables": row("nftables", "nftables"),
};
