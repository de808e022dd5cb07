import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { eventually } from "../../support/eventually.ts";
import { PORTSCOPE, PROJECT } from "../../support/processes.ts";
import { scratch } from "../../support/scratch.ts";
import { startPrometheus } from "../support/monitoring.ts";
import { createTestbed } from "../support/testbed.ts";

const { panels } = JSON.parse(readFileSync(`${PROJECT}deploy/grafana/dashboard.json`, "utf8"));
const TOKEN = "a-token-for-this-test";
const REDIS = 'require("node:net").createServer().listen(6379, "0.0.0.0")';
const OLDER = /^portscope_finding_info\{id="wildcard-bind\/udp\/9000\//m;
const udpServers = (first, count) =>
  `for (let n = 0; n < ${count}; n++) require("node:dgram").createSocket("udp4").bind(${first} + n)`;

describe("findings that have no series, under a real Prometheus", () => {
  let testbed;
  let folder;
  const run = (script) => testbed.node.start([process.execPath, "--input-type=commonjs", "-e", script]);
  const scrape = () =>
    startPrometheus(testbed.node, {
      scrape_configs: [
        { job_name: "portscope", static_configs: [{ targets: ["127.0.0.1:10710"], labels: { node: "a" } }] },
      ],
    });
  const page = () =>
    eventually(() => testbed.node.output(["curl", "-sSf", "--noproxy", "*", "http://127.0.0.1:10710/metrics"]));
  const alertsOf = async (prometheus, isWanted) => (await prometheus.firing()).filter(({ labels }) => isWanted(labels));

  beforeEach(async () => {
    testbed = await createTestbed();
    folder = scratch({ token: TOKEN });
  });
  afterEach(() => testbed.close());

  it("page a Prometheus that has no token, and show on its dashboard", async () => {
    run(REDIS);
    testbed.node.start([PORTSCOPE, "--interval=1s", `--web.bearer-token-file=${folder}/token`]);
    const prometheus = await scrape();
    const panel = (title) => prometheus.query(panels.find((one) => one.title === title).targets[0].expr);
    await eventually(async () => {
      const pages = await alertsOf(prometheus, ({ severity }) => severity === "critical");
      assert.deepEqual(
        pages.map(({ labels }) => `${labels.alertname} ${labels.rule} ${labels.node}`),
        ["PortscopeFindingsHidden wildcard-bind a"],
      );
      assert.match(pages[0].annotations.description, /withheld, because the scrape sends no bearer token/);
    });
    assert.equal((await panel("Critical findings"))[0].value[1], "1");
    assert.ok((await panel("Nodes not covered")).some(({ metric }) => metric.problem.startsWith("details withheld")));
  });

  it("alert beside an older finding, which keeps its series through 250 new ones and a restart", async () => {
    const startAgent = () => testbed.node.start([PORTSCOPE, "--interval=1s"], { env: { STATE_DIRECTORY: folder } });
    run(udpServers(9000, 1));
    const agent = startAgent();
    const prometheus = await scrape();
    const older = () => alertsOf(prometheus, ({ port }) => port === "9000");
    await eventually(async () => assert.equal((await older()).length, 1));
    const [{ activeAt }] = await older();

    run(udpServers(2000, 250));
    await eventually(async () => {
      const [hidden] = await alertsOf(prometheus, ({ alertname }) => alertname === "PortscopeFindingsHidden");
      assert.match(hidden?.annotations.description, /^a has 5\d findings of wildcard-bind .*--metrics.max-series/);
    });
    assert.equal((await older())[0]?.activeAt, activeAt);

    await agent.stop();
    startAgent();
    assert.match(await page(), OLDER);
  });

  it("take no series from an older one in a restarted `serve`, nor in the next audit's textfile", async () => {
    const audit = async (format) => {
      await testbed.node.run([PORTSCOPE, "--audit", `--output=${format}`, `--output-file=${folder}/${format}`]);
      return readFileSync(`${folder}/${format}`, "utf8");
    };
    async function assertOlderHasSeries(lastPort) {
      await eventually(async () => assert.ok((await audit("json")).includes(`wildcard-bind/udp/${lastPort}/`)));
      assert.match(await audit("prometheus"), OLDER);
      const server = testbed.node.start([PORTSCOPE, "serve", `${folder}/json`, `--state-directory=${folder}/state`]);
      assert.match(await page(), OLDER);
      await server.stop();
    }
    run(udpServers(9000, 1));
    await assertOlderHasSeries(9000);
    run(udpServers(2000, 250));
    await assertOlderHasSeries(2249);
  });
});
