// The DaemonSet's two containers, with its volume and a 256 MiB heap, on a busy node.
import assert from "node:assert/strict";
import { eventually } from "../test/support/eventually.ts";
import { PORTSCOPE } from "../test/support/processes.ts";
import { memoryOf, scrape, watchAgent } from "./agent.ts";
import { againstTarget, markingMiss } from "./format.ts";
import { cpuTime, median, peakMemory } from "./measure.ts";

const FILE = "/run/portscope/report.json";
const env = { ...process.env, NODE_OPTIONS: "--max-old-space-size=256" };

/** About a second on a quiet machine. Times in this unit can be compared between machines and under load. */
const timeUnit = (node) => cpuTime(node, ["bash", "-c", 'for _ in {1..25}; do "$0" -e 0; done', process.execPath]);

const figure = (value) => value.toFixed(value < 0.1 ? 3 : value < 1 ? 2 : 1);

/** Returns when `serve` has answered with the first report. `first` is the agent's time until it wrote that. */
export async function startPod(node, { flags = [], mayBeIncomplete = false } = {}) {
  await node.sh("mkdir /run/portscope && mount -t tmpfs -o size=64m report /run/portscope");
  const toFile = ["--web.listen-address=", "--output=json-compact", `--output-file=${FILE}`];
  const agent = await watchAgent(node, { interval: "1s", flags: [...toFile, ...flags], env });
  await agent.waitForScans(1);
  await node.sh(`for _ in {1..3000}; do [ -s ${FILE} ] && exit; sleep 0.02; done; exit 1`);
  const first = agent.cpuTime();
  const serve = node.start([PORTSCOPE, "serve", FILE], { env });
  const served = mayBeIncomplete ? /^portscope_audit_complete /m : /^portscope_audit_complete 1$/m;
  const isServed = () => eventually(async () => assert.match(await scrape(node), served), 60);
  await isServed();
  return { agent, first, isServed, serveMemory: async () => memoryOf(await serve.pid()) };
}

/**
 * `change(step)` makes one everyday change to the node. `targets` are for the first report and for one change.
 * `options.others` has further changes, by name, each as `{ change, target }`.
 */
export async function measurePod(node, change, targets, { others = {}, ...options } = {}) {
  const unit = await timeUnit(node);
  const { agent, first, isServed, serveMemory } = await startPod(node, options);

  // Every scan from before the change until two after it is counted, so that none of its cost is missed.
  async function sample(make) {
    const samples = [];
    await agent.waitForScans(1);
    for (let step = 0; step < 3; step++) {
      const [time, scans] = [agent.cpuTime(), agent.scans()];
      await make(step);
      await agent.waitForScans(1);
      await Promise.all([agent.waitForScans(1), isServed()]);
      samples.push({ time: agent.cpuTime() - time, scans: agent.scans() - scans });
    }
    return samples;
  }
  const changes = [];
  for (const [name, kind] of Object.entries({ "one change": { change, target: targets.change }, ...others })) {
    changes.push({ name, target: kind.target, samples: await sample(kind.change) });
  }
  const idle = await agent.scanTime(2);
  await isServed();
  assert.doesNotMatch(agent.log(), /collector is (failed|partial)|scan failed/);

  // The scan that meets the change counts whole, and the others for what they cost beyond an idle one.
  const costOf = (samples) => median(samples.map(({ time, scans }) => Math.max(time - (scans - 1) * idle, 0)));
  const { resident, peak } = agent.memory();
  // `gather` runs this beside the agent, within the same limit.
  const snapshot = await peakMemory(node, [PORTSCOPE, "snapshot"], { env });
  const size = Number(await node.sh(`stat --format=%s ${FILE}`)) / 2 ** 20;
  return {
    [["First report", ...changes.map(({ name }) => name), "no change"].join("; ")]: [
      againstTarget(first / unit, targets.first, figure),
      ...changes.map(({ samples, target }) => againstTarget(costOf(samples) / unit, target, figure)),
      figure(idle / unit),
    ].join("; "),
    "MiB: agent; its peak; `serve`; file; `snapshot`'s peak": [
      markingMiss(resident, 128, Math.round),
      markingMiss(peak, 256, Math.round),
      markingMiss((await serveMemory()).resident, 128, Math.round),
      markingMiss(size, 8, figure),
      markingMiss(snapshot, 256, Math.round),
    ].join("; "),
  };
}
