// Each case is a set of targets in one real Prometheus, which `--prometheus.selector` picks by its `case` label.
import assert from "node:assert/strict";
import { createTotalsRenderer } from "../../../agent/output/metrics.ts";
import { render } from "../../../agent/output/render.ts";
import { eventually } from "../../support/eventually.ts";
import { PORTSCOPE } from "../../support/processes.ts";
import { aFinding, aPort, aReport } from "../../support/reports.ts";
import { scratch } from "../../support/scratch.ts";
import { createHost } from "../support/host.ts";
import { PROMETHEUS_URL, startPrometheus } from "../support/monitoring.ts";

const SECRET = "tenant-s3cret,second";
/** Serves the pages. Under /tenant and /partial it is a gateway before Prometheus, as Mimir's and VictoriaMetrics' are. */
const SERVER = `require("node:http").createServer(async ({ url, headers }, reply) => {
  const [, first, ...rest] = url.split("/");
  if (rest.length === 0) return require("node:fs").readFile(process.argv[1] + url, (error, page) =>
    reply.writeHead(error ? 404 : 200, { "content-type": "text/plain; version=0.0.4" }).end(page));
  if (first === "tenant" && (headers["x-scope-orgid"] !== "${SECRET}" || headers["x-team"] !== "a"))
    return reply.writeHead(401).end("no such tenant: " + headers["x-scope-orgid"]);
  const answer = await (await fetch("${PROMETHEUS_URL}/" + rest.join("/"))).json();
  reply.end(JSON.stringify({ ...answer, isPartial: first === "partial" && url.includes("port_info") }));
}).listen(9100);`;

const REDIS = aPort(6379, { expected: false });
const nodeInfo = (...labelSets) => labelSets.map((labels) => `kube_node_info{${labels}} 1\n`).join("");
const agent = (labels, page = "clean") => ({ job: "portscope", page, node: "n1", ...labels });
const lister = (labels, page = "n1") => ({ job: "kube-state-metrics", page, ...labels });

const CASES = {
  "one-cluster": [agent({ app: "portscope" }), lister({ app: "ksm", pod: "a" }), lister({ app: "ksm", pod: "b" })],
  "two-whole": [
    ...[agent({ cluster: "a" }), lister({ cluster: "a" })],
    ...[agent({ cluster: "b" }, "redis"), lister({ cluster: "b" })],
  ],
  "no-agent": [agent({ cluster: "a" }), lister({ cluster: "a" }), lister({ cluster: "b" })],
  "other-label": [agent({ site: "a" }), lister({ site: "a" }), lister({ site: "b" })],
  "one-of-each": [agent({ cluster: "a" }), lister({ cluster: "b" })],
  "agent-down": [agent({ cluster: "a" }), agent({ cluster: "b" }, "gone")],
  "no-label": [agent({}), lister({}, "machine-1"), lister({}, "machine-2")],
  "label-on-list": [agent({}), lister({ cluster: "a" }), lister({ cluster: "b" })],
  "label-on-agents": [agent({ cluster: "a" }), lister({})],
  exported: [agent({}), lister({ node: "n1" }, "n1-n2")],
  "exported-whole": [agent({}), agent({ node: "n2" }), lister({ node: "n1" }, "n1-n2")],
  withheld: [agent({}, "totals")],
  "scraped-twice": [agent({ instance: "n1" }), agent({ instance: "n1", job: "pods" }, "clean-totals")],
  remote: [agent({})],
};

describe("fleet, where Prometheus knows only a part", () => {
  let host;
  const run = (name, flags, url = PROMETHEUS_URL) =>
    host.run([PORTSCOPE, "fleet", `--prometheus.url=${url}`, `--prometheus.selector=case=${name}`, ...flags]);
  async function survey(name, ...flags) {
    const { code, stdout, stderr } = await run(name, ["--output=json", ...flags]);
    assert.equal(stderr, "");
    return { code, ...JSON.parse(stdout) };
  }

  before(async () => {
    host = await createHost();
    const collectedAt = new Date().toISOString();
    const clean = aReport({ collectedAt, ports: [aPort(22)], findings: [] });
    const redis = aReport({ collectedAt, ports: [REDIS], findings: [aFinding(REDIS, { severity: "critical" })] });
    const pageOf = (report) => render(report, "prometheus", { maxSeries: 200 });
    const pages = scratch({
      clean: await pageOf(clean),
      redis: await pageOf(redis),
      totals: await createTotalsRenderer()(redis),
      "clean-totals": await createTotalsRenderer()(clean),
      n1: nodeInfo('node="n1"'),
      "n1-n2": nodeInfo('node="n1"', 'node="n2"'),
      "machine-1": nodeInfo('node="n1",system_uuid="1"'),
      "machine-2": nodeInfo('node="n1",system_uuid="2"'),
    });
    host.start([process.execPath, "--input-type=commonjs", "-e", SERVER, pages]);
    const targets = Object.entries(CASES).flatMap(([name, members]) =>
      members.map(({ page, ...labels }, index) => ({
        targets: [`127.0.0.${index + 1}:9100`],
        labels: { ...labels, case: name, __metrics_path__: `/${page}` },
      })),
    );
    const prometheus = await startPrometheus(host, {
      rule_files: [],
      scrape_configs: [{ job_name: "all", static_configs: targets }],
      remote_read: [{ url: "http://127.0.0.1:9101/read", read_recent: true, required_matchers: { case: "remote" } }],
    });
    await eventually(async () => assert.equal((await prometheus.query("up == 1")).length, targets.length - 1));
    await eventually(async () => assert.equal((await prometheus.query("up")).length, targets.length));
  });
  after(() => host.close());

  for (const [what, name, covered, missing] of [
    ["replicas of kube-state-metrics list one node", "one-cluster", ["n1"], []],
    ["two clusters share a name, and each has an agent", "two-whole", ["a/n1", "b/n1"], []],
    ["one of them has none", "no-agent", ["a/n1"], ["b/n1"]],
    ["a label of any name tells them apart", "other-label", ["a/n1"], ["b/n1"]],
    ["one has only an agent, and the other only a list", "one-of-each", ["a/n1"], ["b/n1"]],
    ["the agent of one is down", "agent-down", ["a/n1"], ["b/n1"]],
    ["no label tells them apart", "no-label", [], ["n1"]],
    ["only the lists name their cluster", "label-on-list", [], ["n1"]],
    ["only the agents name their one cluster", "label-on-agents", ["n1"], []],
    ["node has become exported_node", "exported", ["n1"], ["n2"]],
    ["it has, and every node has an agent", "exported-whole", ["n1", "n2"], []],
    ["a second job scrapes without the token", "scraped-twice", ["n1"], []],
  ]) {
    it(`${missing.length > 0 ? "is partial" : "is whole"} when ${what}`, async () => {
      const fleet = await survey(name, "--port=8080", "--fail-on=never");
      assert.deepEqual([fleet.covered, fleet.missing.map(({ node }) => node)], [covered, missing]);
      assert.deepEqual([fleet.code, fleet.complete], missing.length > 0 ? [3, false] : [0, true]);
    });
  }

  it("says in which cluster a port is open, and takes one cluster by a selector", async () => {
    const both = await survey("two-whole", "--port=6379");
    assert.deepEqual([both.code, both.ports[0].nodes, both.findings[0].nodes], [1, ["b/n1"], ["b/n1"]]);
    const one = await run("two-whole", ['--prometheus.selector=cluster=~"a|x{1,2}"', "--port=6379"]);
    assert.match(one.stdout, /Port 6379 is open on no node/);
    assert.equal(one.code, 0);
    assert.deepEqual((await survey("two-whole", "--prometheus.selector=cluster=a", "--since=1m")).changes, []);
  });

  it("is partial when the selector leaves out the list of nodes", async () => {
    const { code, warnings } = await survey("label-on-agents", "--prometheus.selector=cluster=a");
    assert.match(warnings.join(), /leaves out the cluster's kube_node_info/);
    assert.equal(code, 3);
  });

  it("is partial when a store is away, or one reply is marked isPartial", async () => {
    for (const [name, url, cause] of [
      ["remote", PROMETHEUS_URL, /PARTIAL\n +Prometheus warns: .*remote/],
      ["one-cluster", "http://127.0.0.1:9100/partial", /PARTIAL\n.*isPartial/],
    ]) {
      const { code, stdout } = await run(name, ["--port=6379"], url);
      assert.match(stdout, cause);
      assert.match(stdout, /Port 6379 was not seen, but may be open/);
      assert.equal(code, 3);
    }
  });

  it("says what a scrape without the token withholds, and still fails by the totals", async () => {
    const findings = await run("withheld", []);
    assert.match(findings.stdout, /^CRITICAL more of \S+ withheld from a scrape without the token\n +1 node: n1 \(1\)/);
    assert.equal(findings.code, 1);
    const ports = await run("withheld", ["--port=6379", "--fail-on=never"]);
    assert.match(ports.stdout, /was not seen, but may be open.*BLIND: its ports, owners, .* are withheld/s);
    assert.equal(ports.code, 3);
  });

  it("sends each header, and shows no part of one that a gateway quotes", async () => {
    const ask = (tenant) =>
      run(
        "one-cluster",
        [`--prometheus.header=X-Scope-OrgID: ${tenant}`, "--prometheus.header=X-Team:a"],
        "http://127.0.0.1:9100/tenant",
      );
    assert.equal((await ask(SECRET)).code, 0);
    const { code, stderr } = await ask("wrong-s3cret,other");
    assert.match(stderr, /HTTP 401: "no such ten/);
    assert.doesNotMatch(stderr, /s3cret|other/);
    assert.equal(code, 2);
  });
});
