import assert from "node:assert/strict";
import { PORTSCOPE } from "../test/support/processes.ts";

export const AUDIT = [PORTSCOPE, "--audit", "--fail-on", "never"];

export function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return sorted[Math.floor(sorted.length / 2)];
}

/** The CPU time of a command and its children, in milliseconds. It must succeed. */
export async function cpuTime(host, argv) {
  const timed = ["bash", "-c", 'TIMEFORMAT="%3U %3S"; time "$@" >/dev/null', "time", ...argv];
  const { code, stderr } = await host.run(timed);
  assert.equal(code, 0, `${argv.join(" ")} failed: ${stderr}`);
  const [user, system] = stderr.trimEnd().split("\n").at(-1).split(" ").map(Number);
  return (user + system) * 1000;
}

const PRINT_PEAK = `import resource, subprocess, sys
assert subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL) in (0, 3)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)`;

/** The most resident MiB that a command has had. It may be incomplete, but must not fail. */
export async function peakMemory(host, argv, options = {}) {
  return Number(await host.output(["python3", "-c", PRINT_PEAK, ...argv], options)) / 1024;
}

/** Takes each of `measures` in turn, several times over, so that all meet the same noise. Gives their medians. */
export async function interleave(rounds, measures) {
  const samples = Object.fromEntries(Object.keys(measures).map((name) => [name, []]));
  for (let round = 0; round < rounds; round++) {
    for (const [name, measure] of Object.entries(measures)) samples[name].push(await measure());
  }
  return Object.fromEntries(Object.entries(samples).map(([name, values]) => [name, median(values)]));
}

/** A fast audit counts only if it saw everything. */
export async function checkAudit(host, kind, leastPorts) {
  const { report } = await host.audit();
  assert.ok(report.complete, `the audit is incomplete: ${JSON.stringify(report.collectors)}`);
  const found = report.ports.filter((port) => port.kind === kind).length;
  assert.ok(found >= leastPorts, `the audit found ${found} ports of kind ${kind}, not ${leastPorts}`);
}
