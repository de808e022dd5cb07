// The peak memory of the DaemonSet's containers with 2,000 NodePorts, from which their limits are set.
// A measurement, not a test: test/lab/run.sh test/lab/deploy/measure-memory.ts
import assert from "node:assert/strict";
import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { gunzipSync } from "node:zlib";
import { listReport } from "../../../agent/report/listing.ts";
import { readReport as readWhole } from "../../../agent/report/schema.ts";
import { eventually } from "../../support/eventually.ts";
import { PROJECT } from "../../support/processes.ts";
import { startCluster } from "../support/cluster.ts";
import { withoutCounters } from "../support/scene.ts";
import { createTestbed } from "../support/testbed.ts";
import { render } from "./helm.ts";
import { runPod, scrapeToken, VOLUME_CONTROLLERS } from "./pod.ts";

const SCANS = 12;
const RULE_SETS = {
  "iptables-nft.save.gz": "iptables-nft-restore",
  "nftables.nft.rules.gz": "nft -f -",
};

const fixture = (name) => gunzipSync(readFileSync(join(PROJECT, "test/fixtures/rulesets", name))).toString();

/** The most resident bytes that a process has had. */
function peakOf(pid) {
  return 1024 * (readFileSync(`/proc/${pid}/status`, "utf8").match(/^VmHWM:\s*(\d+)/m)?.[1] ?? 0);
}

/** That, plus the same for its children that are running now. */
function peakOfTree(pid) {
  try {
    const children = readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").split(" ").filter(Boolean);
    // Between fork and exec, a child's memory is still its parent's.
    const hasOwnProgram = (child) => statSync(`/proc/${child}/exe`).ino !== statSync(`/proc/${pid}/exe`).ino;
    return children.filter(hasOwnProgram).reduce((sum, child) => sum + peakOfTree(child), peakOf(pid));
  } catch {
    return 0; // One has just exited.
  }
}

async function createServices(cluster) {
  const items = JSON.parse(fixture("services.json.gz"))
    .items.filter(({ spec }) => spec.type === "NodePort")
    .map(({ metadata: { namespace, name }, spec }) => ({
      apiVersion: "v1",
      kind: "Service",
      metadata: { namespace, name },
      spec,
    }));
  await cluster.kubectl(
    ["create", "--validate=false", "-f", "-"],
    JSON.stringify({ apiVersion: "v1", kind: "List", items }),
  );
}

describe("peak MiB", function () {
  this.timeout(900_000);
  let testbed = null;
  let cluster = null;

  before(async () => {
    testbed = await createTestbed();
    cluster = await startCluster(testbed.node);
    await cluster.startControllers(VOLUME_CONTROLLERS);
    // The costliest case: each NodePort is a finding, the rules change before each scan, and the report is served.
    const policy = "version: 1\nnodePorts: { scope: [loopback] }\n";
    await cluster.kubectl(["apply", "-f", "-"], await render({ policy, interval: "2s", enableReports: true }));
  });
  after(() => testbed.close());

  async function measure(leastFindings) {
    const pod = await runPod(cluster);
    const token = await scrapeToken(cluster);
    const pids = { agent: await pod.agent.pid(), serve: await pod.serve.pid() };
    const peaks = { agent: 0, agentAlone: 0, serve: 0 };
    const sampler = setInterval(() => {
      peaks.agent = Math.max(peaks.agent, peakOfTree(pids.agent));
      peaks.agentAlone = Math.max(peaks.agentAlone, peakOf(pids.agent));
      peaks.serve = Math.max(peaks.serve, peakOfTree(pids.serve));
    }, 10);
    const readReport = () => JSON.parse(readFileSync(pod.reportFile, "utf8"));
    await eventually(readReport, 120);
    while (readReport().agent.scans < SCANS) {
      assert.ok(pod.agent.child.exitCode === null && pod.agent.child.signalCode === null, pod.agent.stderr);
      await testbed.node.sh(`nft add table inet change-${Date.now()}`);
      const pages = ["metrics", "", "api/v1/report"].map((page) => `http://10.77.0.10:10710/${page}`);
      await testbed.peer.sh(
        `curl -fsS --noproxy '*' --oauth2-bearer ${token} --retry 9 --retry-connrefused ${pages.join(" ")} >/dev/null`,
      );
      await sleep(1000);
    }
    clearInterval(sampler);
    await pod.stop();

    const { complete, collectors, findings } = listReport(await readWhole(pod.reportFile));
    assert.ok(complete && findings.length >= leastFindings, JSON.stringify(collectors));
    const bytes = { ...peaks, report: statSync(pod.reportFile).size };
    console.log(Object.fromEntries(Object.entries(bytes).map(([name, size]) => [name, Math.ceil(size / 2 ** 20)])));
  }

  it("with no NodePort", () => measure(0));

  describe("with 2,000", () => {
    before(() => createServices(cluster));
    for (const [ruleSet, load] of Object.entries(RULE_SETS)) {
      it(ruleSet, async () => {
        await testbed.node.sh(`nft flush ruleset; ${load}`, withoutCounters(fixture(ruleSet)));
        await measure(2000);
      });
    }
  });
});
