import assert from "node:assert/strict";
import { fileURLToPath } from "node:url";
import { PYTHON } from "../../test/lab/support/host.ts";
import { eventually } from "../../test/support/eventually.ts";
import { startWarmAgent } from "../agent.ts";
import { againstTarget, mebibytes, overBaseline, times } from "../format.ts";
import { AUDIT, checkAudit, cpuTime, interleave } from "../measure.ts";

const SS = ["ss", "-H", "-lntup"];
const SLOWER_PEERS = {
  netstat: ["netstat", "-lntup"],
  lsof: ["lsof", "-nP", "-iTCP", "-sTCP:LISTEN"],
  systeminformation: ["node", "-e", 'require("systeminformation").networkConnections()'],
};

/** Processes, listeners and connections, with a VXLAN socket that no process holds. */
async function measureSockets({ node }, sized) {
  const [processes, listeners, connected] = [2000, 500, 100_000].map(sized);
  const targets = processes < 2000 ? { audit: 2.5, scan: 0.03, resident: 64 } : { audit: 1, scan: 0.015, resident: 80 };
  await node.sh("ip link add flannel.1 type vxlan id 1 dstport 8472; ip link set flannel.1 up");
  const generator = fileURLToPath(new URL("../load.py", import.meta.url));
  const load = node.start([PYTHON, "-BS", generator, ...[processes, listeners, connected].map(String)], {
    keepInputOpen: true,
  });
  await eventually(() => assert.equal(load.stdout, "ready\n", load.stderr), 120);
  await checkAudit(node, "socket", listeners + 1);

  const agent = await startWarmAgent(node);
  const { baseline, audit, scan } = await interleave(3, {
    baseline: () => cpuTime(node, SS),
    audit: () => cpuTime(node, AUDIT),
    scan: () => agent.scanTime(20),
  });
  // Under the larger load they take many seconds each, and one run shows where they stand.
  const peers = [];
  for (const argv of Object.values(SLOWER_PEERS)) peers.push(times((await cpuTime(node, argv)) / baseline));
  return {
    "`--audit`, over `ss`": overBaseline(audit, baseline, targets.audit),
    "A warm scan, over `ss`": overBaseline(scan, baseline, targets.scan),
    "The agent's memory": againstTarget(agent.memory().resident, targets.resident, mebibytes),
    [`Over \`ss\`: ${Object.keys(SLOWER_PEERS).join("; ")}`]: peers.join("; "),
  };
}

export const ROWS = {
  sockets: {
    load: "2,000 processes, 500 listeners, 100,000 connected sockets and a VXLAN device",
    measure: measureSockets,
  },
};
