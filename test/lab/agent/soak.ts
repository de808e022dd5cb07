// Runs the agent's own loop for 5,000 scans with no pause, while listeners and processes come and go. Prints JSON.
import { spawn } from "node:child_process";
import { readdirSync } from "node:fs";
import { get } from "node:http";
import { createServer } from "node:net";
import { MessageChannel } from "node:worker_threads";
import { parseCommandLine } from "../../../agent/cli/parse.ts";
import { runAgent } from "../../../agent/daemon/agent.ts";
import { serveAgent } from "../../../agent/server/agent-server.ts";

const SCANS = 5000;
const { settings } = parseCommandLine(["--output=json", "--output-file=/run/report.json"], {});
const stopping = new AbortController();
const events = { opened: 0, closed: 0, ofStablePort: 0 };
const samples = [];
const listeners = [];
let scans = 0;

function churn() {
  if (scans % 4 === 0) listeners.push(createServer().listen(20000 + scans));
  if (listeners.length > 5) listeners.shift().close();
  if (scans % 20 === 0) spawn("sleep", ["0.05"], { stdio: "ignore" });
  if (scans % 20 === 0) get("http://127.0.0.1:10710/metrics", (reply) => reply.resume()).on("error", () => {});
  if (scans % 250 === 0)
    spawn("iptables", `-R INPUT 1 -p tcp --dport ${scans} -j DROP`.split(" "), { stdio: "ignore" });
}

function sample() {
  globalThis.gc();
  const { rss, heapUsed, external } = process.memoryUsage();
  samples.push({ resident: rss, heap: heapUsed + external, descriptors: readdirSync("/proc/self/fd").length });
}

/** The least of several samples, since each may catch a request or a child in flight. */
function floorOf(group) {
  return Object.fromEntries(Object.keys(group[0]).map((key) => [key, Math.min(...group.map((one) => one[key]))]));
}

const log = {
  info({ event, port }) {
    if (event in events) events[event]++;
    if (port === 8123) events.ofStablePort++;
  },
  debug(message) {
    if (!`${message}`.startsWith("Scan ")) return;
    scans++;
    churn();
    if (scans % 10 === 9 && ((scans > 900 && scans < 1000) || scans > SCANS - 100)) sample();
    if (scans === SCANS) stopping.abort();
  },
  warn: console.error,
  error: console.error,
};

function serve() {
  const { port1, port2 } = new MessageChannel();
  serveAgent({ ...settings, logLevel: "error" }, port2);
  return port1;
}

await runAgent({ ...settings, intervalMs: 0 }, log, { stopping: stopping.signal, onReload() {} }, serve);
for (const listener of listeners) listener.close();
console.log(JSON.stringify({ early: floorOf(samples.slice(0, 10)), late: floorOf(samples.slice(10)), events }));
