import assert from "node:assert/strict";
import { buildServices } from "../../test/lab/support/busy-node.ts";
import { NODE_NAME, startCluster } from "../../test/lab/support/cluster.ts";
import { scratch } from "../../test/support/scratch.ts";
import { startWarmAgent } from "../agent.ts";
import { againstTarget, mebibytes, milliseconds } from "../format.ts";
import { startPod } from "../pod.ts";
import { loadNodePorts, readCapture } from "./nodeports.ts";

/** The same 2,000 Services in a real API server and in the kernel. */
async function measureWatch({ node }) {
  const cluster = await startCluster(node);
  const services = JSON.parse(readCapture("services.json.gz"))
    .items.filter(({ spec }) => spec.ports.some(({ nodePort }) => nodePort))
    .map(({ metadata: { name, namespace }, spec }) => ({
      apiVersion: "v1",
      kind: "Service",
      metadata: { name, namespace },
      spec,
    }));
  const create = (items) =>
    cluster.kubectl(
      ["create", "--validate=false", "--filename=-"],
      JSON.stringify({ apiVersion: "v1", kind: "List", items }),
    );
  // kubectl sends one request at a time.
  await Promise.all([0, 1, 2, 3].map((share) => create(services.filter((_, index) => index % 4 === share))));
  await loadNodePorts(node, "iptables-nft");

  const agent = await startWarmAgent(node, {
    flags: ["--kubeconfig", cluster.adminKubeconfig, "--node-name", NODE_NAME],
  });
  const scan = await agent.scanTime(30);
  assert.match(await agent.scrape(), /^portscope_collector_status\{collector="kubernetes",status="ok"\} 1$/m);
  const { resident, peak } = agent.memory();
  return {
    "A warm scan": milliseconds(scan),
    "The agent's memory; its peak": [resident, peak].map(mebibytes).join("; "),
  };
}

/** What the manifest's requests are sized from. */
async function measureSmallPod({ node }) {
  const cluster = await startCluster(node);
  await buildServices(node, 20);
  const folder = scratch({ "policy.yaml": "version: 1\nallow:\n  - { ports: 8000-8004, reason: web }\n" });
  const flags = [
    "--kubeconfig",
    cluster.adminKubeconfig,
    "--node-name",
    NODE_NAME,
    "--policy",
    `${folder}/policy.yaml`,
  ];
  const { agent, isServed, serveMemory } = await startPod(node, { flags });
  for (let scan = 0; scan < 10; scan++) await agent.waitForScans(1).then(isServed);
  const both = [agent.memory(), await serveMemory()];
  return {
    "`RssAnon` in all": againstTarget(both[0].anonymous + both[1].anonymous, 50, mebibytes),
    "`RssAnon`: agent; `serve`": both.map(({ anonymous }) => mebibytes(anonymous)).join("; "),
    "Resident: agent; `serve`": both.map(({ resident }) => mebibytes(resident)).join("; "),
  };
}

export const ROWS = {
  watch: { load: "As `iptables`, with the same Services in a real API server", measure: measureWatch, fullOnly: true },
  pod: { load: "A small node, a policy and a real API server", measure: measureSmallPod, fullOnly: true },
};
