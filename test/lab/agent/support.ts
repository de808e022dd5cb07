import assert from "node:assert/strict";
import { readdirSync, readlinkSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { eventually } from "../../support/eventually.ts";
import { PORTSCOPE, run, start } from "../../support/processes.ts";
import { crowdedReport } from "../../support/reports.ts";
import { scratch } from "../../support/scratch.ts";
import { createHost } from "../support/host.ts";

/** A host with one external address, 198.51.100.10 on eth0. */
export async function createNode() {
  const host = await createHost();
  await host.sh(`ip link add eth0 type veth peer name wire0
    ip address add 198.51.100.10/24 dev eth0
    ip link set eth0 up`);
  return host;
}

/** The status is 0 when there was no reply. */
export async function curl(host, url, ...flags) {
  const argv = ["curl", "--silent", "--globoff", "--noproxy", "*", "--max-time", "30", "--write-out", "%{http_code}"];
  const { stdout } = await (host ?? { run }).run([...argv, ...flags, url]);
  return { status: Number(stdout.slice(-3)), body: stdout.slice(0, -3) };
}

export function sampleOf(metrics, series) {
  const line = metrics.split("\n").find((text) => text.startsWith(`portscope_${series} `));
  return line === undefined ? undefined : Number(line.split(" ").at(-1));
}

export function replaceFile(path, content) {
  writeFileSync(`${path}.new`, content);
  renameSync(`${path}.new`, path);
}

export function logged(running, pattern) {
  return eventually(() => assert.match(running.stderr, pattern));
}

/** An agent on the default address that scans often, and serves its report. */
export function startAgent(host, flags = [], options = {}) {
  const running = host.start([PORTSCOPE, "--interval=100ms", "--web.enable-reports", ...flags], options);
  const get = (path, ...more) => curl(host, `http://127.0.0.1:10710${path}`, ...more);
  const report = async () => JSON.parse((await get("/api/v1/report")).body);
  const metric = async (series) => sampleOf((await get("/metrics")).body, series);
  return Object.assign(running, {
    get,
    report,
    metric,
    ready: () => eventually(async () => assert.equal((await get("/readyz")).status, 200, running.stderr)),
    finds: (ports) =>
      eventually(async () => {
        const found = (await report()).findings.filter(({ severity }) => severity !== "info");
        assert.deepEqual(found.map(({ port }) => port).sort(), ports);
      }),
    async scans(count) {
      const before = await metric("scans_total");
      await eventually(async () => assert.ok((await metric("scans_total")) >= before + count));
    },
  });
}

/** `portscope serve` on a fresh report, on a port of the lab's own loopback. */
export async function startServer(...flags) {
  const report = JSON.stringify({ ...crowdedReport(3), collectedAt: new Date().toISOString() });
  const file = join(scratch({ "report.json": report }), "report.json");
  const running = start([PORTSCOPE, "serve", file, "--interval=1h", "--web.listen-address=127.0.0.1:10719", ...flags]);
  await logged(running, /Listening on/);
  const url = /Listening on (\S+)/.exec(running.stderr)[1];
  return Object.assign(running, {
    url,
    port: Number(new URL(url).port),
    status: async (path, ...more) => (await curl(undefined, `${url}${path}`, ...more)).status,
    stop: () => running.child.kill() && running.exited,
  });
}

/** What each of a process's descriptors is open on. */
export function descriptorsOf(pid) {
  return readdirSync(`/proc/${pid}/fd`).flatMap((descriptor) => {
    try {
      return [readlinkSync(`/proc/${pid}/fd/${descriptor}`)];
    } catch {
      return [];
    }
  });
}
