import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { attempt } from "../lib/attempt.ts";
import { eventually } from "../test/support/eventually.ts";
import { PORTSCOPE } from "../test/support/processes.ts";

const METRICS = "http://127.0.0.1:10710/metrics";
const MILLISECONDS_PER_TICK = 10;

export const scrape = (host) => host.output(["curl", "--silent", "--fail", "--noproxy", "*", METRICS]);

/** Its children that are running now, such as the one that reads the host's files. */
function childrenOf(pid) {
  const lists = readdirSync(`/proc/${pid}/task`).map((thread) =>
    attempt(() => readFileSync(`/proc/${pid}/task/${thread}/children`, "utf8")),
  );
  return lists.join(" ").split(" ").filter(Boolean);
}

/** In MiB: now, at most so far, and private. A child adds its private memory, since it shares Node's own pages. */
export function memoryOf(pid) {
  const field = (process, name) =>
    Number(new RegExp(`${name}:\\s+(\\d+)`).exec(readFileSync(`/proc/${process}/status`, "utf8"))[1]) / 1024;
  const children = childrenOf(pid).reduce((sum, child) => sum + (attempt(() => field(child, "RssAnon")) ?? 0), 0);
  const [resident, peak, anonymous] = ["VmRSS", "VmHWM", "RssAnon"].map((name) => field(pid, name) + children);
  return { resident, peak, anonymous };
}

/** Starts the agent on `host`. It is observed from outside, through /proc and its log. */
export async function watchAgent(host, { interval = "100ms", flags = [], env = process.env } = {}) {
  const running = host.start([PORTSCOPE, "--interval", interval, "--log.level", "debug", ...flags], { env });
  const pid = await running.pid();
  const scans = () => Number([...running.stderr.slice(-4096).matchAll(/Scan (\d+) took/g)].at(-1)?.[1] ?? 0);

  /** Returns just after a scan has ended. */
  async function waitForScans(count) {
    const deadline = Date.now() + 120_000;
    for (const target = scans() + count; scans() < target; await sleep(5)) {
      assert.ok(running.child.exitCode === null && Date.now() < deadline, `the agent stalled: ${running.stderr}`);
    }
  }

  /** Its own time, and that of its children. */
  function cpuTime() {
    const ticksOf = (process) =>
      readFileSync(`/proc/${process}/stat`, "utf8").split(") ").at(-1).split(" ").slice(11, 15);
    const ticks = [pid, ...childrenOf(pid)].flatMap((process) => attempt(() => ticksOf(process)) ?? []);
    return ticks.reduce((sum, count) => sum + Number(count), 0) * MILLISECONDS_PER_TICK;
  }

  return {
    cpuTime,
    scans,
    log: () => running.stderr,
    waitForScans,
    stop: () => running.stop(),
    scrape: () => scrape(host),

    /** Milliseconds of CPU time for one scan, over `count` of them. `beforeEach` may change the node. */
    async scanTime(count, beforeEach = async () => {}) {
      await waitForScans(1);
      const [scansBefore, timeBefore] = [scans(), cpuTime()];
      while (scans() < scansBefore + count) {
        await beforeEach();
        await waitForScans(1);
      }
      return (cpuTime() - timeBefore) / (scans() - scansBefore);
    },

    memory: () => memoryOf(pid),

    /** The milliseconds that /metrics took to answer each of the requests made until `work` is done. */
    async latenciesDuring(work) {
      let done = false;
      const finished = work.finally(() => {
        done = true;
      });
      const curl = ["curl", "--silent", "--fail", "--noproxy", "*", "--output", "/dev/null"];
      const latencies = [];
      while (!done) {
        latencies.push(1000 * Number(await host.output([...curl, "--write-out", "%{time_total}", METRICS])));
        await sleep(25);
      }
      await finished;
      return latencies;
    },
  };
}

/** An agent whose first scan is done, and complete. */
export async function startAgent(host, options = {}) {
  const agent = await watchAgent(host, options);
  await agent.waitForScans(1);
  await eventually(async () => assert.match(await agent.scrape(), /^portscope_audit_complete 1$/m));
  return agent;
}

/** An agent that has compiled its scan, and has served a scrape. */
export async function startWarmAgent(host, options = {}) {
  const agent = await startAgent(host, options);
  await agent.waitForScans(30);
  return agent;
}
