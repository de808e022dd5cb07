import assert from "node:assert/strict";
import { existsSync, readFileSync, renameSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { eventually } from "../../support/eventually.ts";
import { PORTSCOPE } from "../../support/processes.ts";
import { scratch } from "../../support/scratch.ts";
import { createNode, curl, logged, replaceFile, sampleOf, startAgent } from "./support.ts";

const WILDCARD = [{ protocol: "tcp", address: "0.0.0.0", port: 8123 }];
const STRICT = "version: 1\n";
const LENIENT = "version: 1\nallow: [{ ports: 8123 }]\n";

describe("the agent", () => {
  let node;
  beforeEach(async () => {
    node = await createNode();
  });
  afterEach(() => node.close());

  it("serves the released routes on loopback only, and stops cleanly", async () => {
    const agent = startAgent(node, ["--no-web.enable-reports", "--interval=1h"]);
    await agent.ready();
    const routes = { "/": 200, "/metrics": 200, "/healthz": 200, "/readyz": 200, "/api/v1/report": 404, "/x": 404 };
    for (const [path, status] of Object.entries(routes)) assert.equal((await agent.get(path)).status, status, path);
    assert.equal((await agent.get("/metrics", "--request", "POST")).status, 405);
    assert.match((await agent.get("/metrics", "--head")).body, /content-type: text\/plain; version=0\.0\.4/i);
    assert.match((await agent.get("/")).body, /href="metrics"/);
    assert.equal(await agent.metric("scans_total"), 1, "a request started a scan");
    assert.equal(await node.reaches("198.51.100.10", 10710), false);
    const { code, stdout } = await agent.stop();
    assert.deepEqual({ code, stdout }, { code: 0, stdout: "" });
  });

  it("reports and logs a port that opens, widens and closes", async () => {
    await node.sh("iptables -A INPUT -p tcp --dport 8123 ! -s 10.0.0.0/8 -j DROP");
    const agent = startAgent(node, ["--log.format=json"]);
    await agent.ready();
    const listener = await node.listen(WILDCARD);
    await agent.finds([8123]);
    assert.match((await agent.get("/")).body, /8123/);
    await node.sh("iptables -F INPUT");
    await logged(agent, /widened/);
    await listener.stop();
    await agent.finds([]);
    await agent.scans(3);
    const entries = agent.stderr
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
    assert.deepEqual(
      entries.filter(({ port }) => port === 8123).map(({ event }) => event),
      ["opened", "widened", "closed"],
    );
  });

  it("reloads a policy that is edited, and keeps the last good one when it is spoilt", async () => {
    await node.listen(WILDCARD);
    const policy = join(scratch({ "policy.yaml": STRICT }), "policy.yaml");
    const agent = startAgent(node, ["--policy", policy, "--interval=1h"]);
    await agent.finds([8123]);
    writeFileSync(policy, LENIENT);
    await agent.finds([]);
    const { hash } = (await agent.report()).agent.policy;

    writeFileSync(policy, "version: 1\nalow: []\n");
    await logged(agent, /Keeping the last good policy.*policy\.yaml:2: alow/);
    await eventually(async () => assert.equal(await agent.metric("policy_last_reload_successful"), 0));
    assert.equal(await agent.metric(`policy_info{hash="${hash}"}`), 1);
    await agent.finds([]);

    writeFileSync(policy, STRICT);
    await agent.finds([8123]);
    assert.equal(await agent.metric("policy_last_reload_successful"), 1);
  });

  it("follows a ConfigMap's symlink swap, and reloads on SIGHUP", async () => {
    await node.listen(WILDCARD);
    const folder = scratch({ "..1/policy.yaml": STRICT, "..2/policy.yaml": LENIENT });
    symlinkSync("..1", join(folder, "..data"));
    symlinkSync("..data/policy.yaml", join(folder, "policy.yaml"));
    const agent = startAgent(node, ["--policy", join(folder, "policy.yaml"), "--interval=1h"]);
    await agent.finds([8123]);
    symlinkSync("..2", join(folder, "..data_tmp"));
    renameSync(join(folder, "..data_tmp"), join(folder, "..data"));
    await agent.finds([]);

    await agent.signal("SIGHUP");
    await logged(agent, /SIGHUP.*Reloaded the policy/s);
    await eventually(async () => assert.equal(await agent.metric("scans_total"), 3));
  });

  it("notices an approval expire while nothing else changes", async () => {
    await node.listen(WILDCARD);
    const policy = join(scratch({ "policy.yaml": STRICT }), "policy.yaml");
    const agent = startAgent(node, ["--policy", policy]);
    await agent.finds([8123]);
    const expires = new Date(Date.now() + 8000).toISOString();
    replaceFile(policy, `version: 1\nallow: [{ ports: 8123, expires: "${expires}" }]\n`);
    await agent.finds([]);
    await eventually(async () => assert.ok((await agent.report()).findings.some((f) => f.rule === "approval-expired")));
  });

  it("writes a report that an unprivileged serve turns into the same metrics, on either family", async () => {
    await node.listen(WILDCARD);
    const file = "/run/report.json";
    const withoutPrivilege = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"];
    const servers = ["[127.0.0.1]:10711", "::1:10711"].map((address) =>
      node.start([...withoutPrivilege, PORTSCOPE, "serve", file, `--web.listen-address=${address}`]),
    );
    const urls = ["http://127.0.0.1:10711", "http://[::1]:10711"];
    for (const server of servers) await logged(server, /does not exist/);
    for (const path of ["/metrics", "/healthz", "/readyz"])
      assert.equal((await curl(node, urls[0] + path)).status, 503);

    const agent = startAgent(node, ["--interval=1h", "--output=json", `--output-file=${file}`]);
    await agent.ready();
    const { body } = await agent.get("/metrics");
    assert.match(body, /^portscope_finding_info\{.*port="8123"/m);
    for (const url of urls) await eventually(async () => assert.equal((await curl(node, `${url}/metrics`)).body, body));

    await node.sh(`sed -i '1s/"collectedAt":"[0-9]*/"collectedAt":"2001/' ${file}`);
    const health = await curl(node, `${urls[0]}/healthz`);
    assert.deepEqual([health.status, /stale/.test(health.body)], [503, true]);
    const stale = (await curl(node, `${urls[0]}/metrics`)).body;
    assert.equal(sampleOf(stale, "audit_complete"), 0);
    assert.match(stale, /^portscope_finding_info\{.*port="8123"/m);
    assert.equal((await servers[0].stop()).code, 0);
  });

  it("opens no port with an empty address, and rewrites its file after each scan", async () => {
    const file = join(scratch(), "portscope.prom");
    startAgent(node, ["--web.listen-address=", "--output=prometheus", `--output-file=${file}`]);
    await eventually(() => assert.ok(existsSync(file) && sampleOf(readFileSync(file, "utf8"), "scans_total") >= 5));
    assert.equal(await node.sh("ss -Hlntu"), "");
  });

  it("serves the same result as --audit after a large node has changed", async () => {
    const sockets = Array.from({ length: 400 }, (_, index) => ({ ...WILDCARD[0], port: 20000 + index }));
    await node.listen(sockets);
    const agent = startAgent(node);
    await agent.finds(sockets.map(({ port }) => port));
    await node.listen(WILDCARD);
    await agent.finds([...sockets.map(({ port }) => port), 8123]);
    const [{ ports, findings }, { report }] = [await agent.report(), await node.audit()];
    assert.deepEqual({ ports, findings }, { ports: report.ports, findings: report.findings });
  });

  it("refuses to start on a bad policy, web config or kubeconfig", async () => {
    const bad = join(scratch({ "bad.yaml": "tls: on\n" }), "bad.yaml");
    for (const flag of ["--policy", "--web.config.file"]) {
      const { code, stderr } = await node.run([PORTSCOPE, flag, bad]);
      assert.equal(code, 2);
      assert.match(stderr, /bad\.yaml:1: tls: unknown key/);
    }
    const { code, stderr } = await node.run([PORTSCOPE, "--kubeconfig", "/no/such"]);
    assert.deepEqual([code, stderr.includes("/no/such")], [2, true]);
  });
});
