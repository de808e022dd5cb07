import assert from "node:assert/strict";
import { readFileSync, renameSync, writeFileSync } from "node:fs";
import { eventually } from "../../support/eventually.ts";
import { PORTSCOPE, PROJECT } from "../../support/processes.ts";
import { scratch } from "../../support/scratch.ts";
import { parse } from "../../support/yaml.ts";
import { createAuthority } from "../support/certificates.ts";
import { createHost } from "../support/host.ts";
import { PROMETHEUS_URL, startAlertmanager, startPrometheus } from "../support/monitoring.ts";
import { connect } from "../support/testbed.ts";

const ROLES = { "db-1": [5432], "queue-1": [5672], "web-1": [80, 443], "web-2": [80, 443] };
const NAMES = Object.keys(ROLES);
const socketsOn = (...ports) => ports.map((port) => ({ protocol: "tcp", address: "0.0.0.0", port }));

// Neither server checks a token itself: that is the job of a proxy such as this, which also wants a client certificate.
const GATE = `const { readFileSync } = require("node:fs");
const [cert, key, ca] = process.argv.slice(1).map((path) => readFileSync(path));
require("node:https").createServer({ cert, key, ca, requestCert: true }, (request, reply) => {
  if (request.headers.authorization !== "Bearer s3cret") return reply.writeHead(401).end();
  const { method, url: path, headers } = request;
  const target = { host: "127.0.0.1", port: path.startsWith("/api/v2") ? 9093 : 9090, method, path, headers };
  request.pipe(require("node:http").request(target, (answer) => answer.pipe(reply.writeHead(answer.statusCode, answer.headers))));
}).listen(8443, "127.0.0.1", () => console.log("up"));`;

describe("four nodes of three roles, from snapshots to one watched policy", () => {
  const nodes = {};
  const [snapshots, work] = [scratch(), scratch({ token: "\ufeffs3cret\r\n" })];
  let monitor;
  let prometheus;
  let policy;
  let quietSince;

  const portscope = (...args) => monitor.run([PORTSCOPE, ...args]);
  const fleet = (...flags) => portscope("fleet", "--prometheus.url", PROMETHEUS_URL, ...flags);
  const fleetJson = async (...flags) => JSON.parse((await fleet("--output=json", ...flags)).stdout);
  const firing = async (name) => (await prometheus.firing()).filter(({ labels }) => labels.alertname === name);

  function givePolicy(text, names = NAMES) {
    for (const name of names) {
      writeFileSync(`${work}/next`, text);
      renameSync(`${work}/next`, `${work}/${name}.yaml`);
    }
  }

  async function startNode(name, index) {
    const host = await createHost();
    const address = `10.80.${index}.10`;
    await connect(
      { host, device: "eth0", addresses: [address] },
      { host: monitor, device: `eth${index}`, addresses: [`10.80.${index}.1`] },
    );
    await host.listen(socketsOn(9100, ...ROLES[name]));
    const flags = [
      `--node-name=${name}`,
      `--web.listen-address=${address}:10710`,
      "--interval=1s",
      `--policy=${work}/${name}.yaml`,
    ];
    const startAgent = (...more) => host.start([PORTSCOPE, ...flags, ...more]);
    nodes[name] = { host, address, startAgent, agent: startAgent() };
    await eventually(async () => assert.ok(await monitor.reaches(address, 10710)));
  }

  before(async () => {
    monitor = await createHost();
    givePolicy("version: 1\n");
    await Promise.all(NAMES.map(startNode));
  });
  after(() => Promise.all([monitor, ...Object.values(nodes).map(({ host }) => host)].map((host) => host.close())));

  it("get one draft, which says once what all have", async () => {
    await Promise.all(
      NAMES.map((name) =>
        nodes[name].host.output([
          PORTSCOPE,
          "snapshot",
          `--node-name=${name}`,
          `--output-file=${snapshots}/${name}.json`,
        ]),
      ),
    );
    assert.equal((await portscope("fleet", snapshots)).code, 1);
    assert.equal((await portscope("learn", snapshots, `--output-file=${work}/draft.yaml`)).code, 0);
    const entries = parse(readFileSync(`${work}/draft.yaml`, "utf8")).allow.map(
      ({ ports, nodes }) => `${ports} on ${nodes?.names ?? "all"}`,
    );
    assert.deepEqual(entries.sort(), [
      "10710 on all",
      "5432 on db-1",
      "5672 on queue-1",
      "80,443 on web-1,web-2",
      "9100 on all",
    ]);
  });

  it("pass under it, which --strict accepts only once it is reviewed", async () => {
    assert.equal((await portscope("check-policy", "--strict", `${work}/draft.yaml`)).code, 1);
    policy = readFileSync(`${work}/draft.yaml`, "utf8").replace(
      /^( +)reason: Not yet approved/gm,
      "$1reason: Reviewed\n$1approver: platform",
    );
    givePolicy(policy);
    assert.equal((await portscope("check-policy", "--strict", `${work}/db-1.yaml`)).code, 0);
    const { code, stdout } = await portscope("fleet", snapshots, `--policy=${work}/db-1.yaml`, "--fail-on=info");
    assert.deepEqual([code, stdout.split("\n").slice(1)], [0, ["4 of 4 nodes covered; no findings.", ""]]);
  });

  it("are quiet in Prometheus, which has the same matrix as the snapshots", async () => {
    const targets = NAMES.map((node) => ({ targets: [`${nodes[node].address}:10710`], labels: { node } }));
    prometheus = await startPrometheus(monitor, {
      scrape_configs: [{ job_name: "portscope", static_configs: targets }],
    });
    await eventually(async () => {
      assert.equal((await fleet()).stdout, "4 of 4 nodes covered; no findings.\n");
      assert.deepEqual(await prometheus.firing(), []);
    });
    quietSince = Date.now();
    const rowsOf = ({ ports }) =>
      ports.map(({ port, exposure, approval, nodes }) => [port, exposure, approval.reason, approval.approver, nodes]);
    const fromFiles = await portscope("fleet", snapshots, `--policy=${work}/db-1.yaml`, "--output=json");
    assert.deepEqual(rowsOf(await fleetJson("--view=ports")), rowsOf(JSON.parse(fromFiles.stdout)));
    assert.match((await fleet("--port=30443")).stdout, /^Port 30443 is open on no node/);
  });

  it("show a new port, in the alert, the matrix, the history and the log", async () => {
    const { host, agent } = nodes["web-1"];
    const listener = await host.listen(socketsOn(30443));
    const changes = async () => {
      const { changes } = await fleetJson(`--since=${Math.floor((Date.now() - quietSince) / 1000) || 1}s`);
      return changes.map(({ change, port, lasting, nodes }) => [change, port, lasting, nodes]);
    };
    await eventually(async () =>
      assert.match(
        (await firing("PortscopeWildcardBind"))[0].annotations.description,
        /tcp\/30443.* on 1 node: web-1\./,
      ),
    );
    assert.deepEqual(
      (await fleetJson("--port=30443")).ports.map(({ expected, nodes }) => [expected, nodes]),
      [[false, ["web-1"]]],
    );
    assert.deepEqual(await changes(), [["opened", 30443, true, ["web-1"]]]);
    await listener.stop();
    await eventually(async () => assert.deepEqual(await changes(), [["opened", 30443, false, ["web-1"]]]));
    assert.match(agent.stderr, /New warning: wildcard-bind\/tcp\/30443.*Resolved: wildcard-bind\/tcp\/30443/s);
  });

  it("show an approval that runs out while nothing else changes", async () => {
    const expires = new Date(Date.now() + 5000).toISOString();
    givePolicy(policy.replace("- ports: [5672]", `$&\n    expires: ${expires}`));
    await eventually(async () =>
      assert.match(
        (await firing("PortscopeFinding"))[0].annotations.description,
        /^approval-expired\/tcp\/5672.* on 1 node: queue-1\./,
      ),
    );
    const { code, stdout } = await fleet();
    assert.match(stdout, /^WARNING approval-expired\/tcp\/5672.*\n {2}1 node: queue-1$/m);
    assert.equal(code, 1);
  });

  it("show a laxer policy, in fleet, an alert and a panel", async () => {
    givePolicy(policy);
    givePolicy(`${policy}\n  - ports: 1-65535\n`, ["web-2"]);
    const { panels } = JSON.parse(readFileSync(`${PROJECT}deploy/grafana/dashboard.json`, "utf8"));
    const [{ expr }] = panels.find(({ title }) => title === "Nodes whose policy differs").targets;
    await eventually(async () => {
      assert.deepEqual(
        (await firing("PortscopePolicyDrift")).map(({ labels }) => labels.node),
        ["web-2"],
      );
      assert.deepEqual(
        (await prometheus.query(expr)).map(({ metric }) => metric.node),
        ["web-2"],
      );
    });
    assert.match((await fleet()).stdout, /^POLICY DIFFERS: \w+, where 3 nodes have \w+\n {2}1 node: web-2$/m);
  });

  it('never answer "nowhere" when the cap hides a port', async () => {
    await nodes["db-1"].agent.stop();
    nodes["db-1"].startAgent("--metrics.max-series=0");
    await eventually(async () => {
      const { code, stdout } = await fleet("--port=5432");
      assert.match(stdout, /^Port 5432 was not seen, but may be open.*CAPPED[^\n]*\n {2}db-1\n/s);
      assert.equal(code, 3);
    });
  });

  it("reach Prometheus and Alertmanager with a token and a client certificate", async () => {
    const authority = await createAuthority();
    const [server, client] = [await authority.issue("127.0.0.1"), await authority.issue("portscope.test")];
    const gate = monitor.start([
      process.execPath,
      "--input-type=commonjs",
      "-e",
      GATE,
      server.certFile,
      server.keyFile,
      authority.certFile,
    ]);
    await eventually(() => assert.equal(gate.stdout, "up\n"));
    const [url, trust] = ["https://127.0.0.1:8443", `--tls.ca-file=${authority.certFile}`];
    const certificate = [`--tls.cert-file=${client.certFile}`, `--tls.key-file=${client.keyFile}`];
    const token = `--prometheus.bearer-token-file=${work}/token`;
    const ask = (...flags) => portscope("fleet", `--prometheus.url=${url}`, trust, ...flags);
    assert.match((await ask(...certificate, token)).stdout, /4 of 4 nodes covered/);
    assert.match((await ask(...certificate)).stderr, /401.*--prometheus.bearer-token-file/);
    assert.equal((await ask(token)).code, 2);
    assert.match(
      (await ask(certificate[0], `--tls.key-file=${server.keyFile}`)).stderr,
      /is not the key of the certificate/,
    );

    const received = await startAlertmanager(monitor);
    const alerting = [
      `--alertmanager.url=${url}`,
      `--alertmanager.bearer-token-file=${work}/token`,
      "--alertmanager.runbook-url=https://wiki.test/runbook",
    ];
    await monitor.listen(socketsOn(6379));
    monitor.start([PORTSCOPE, "--web.listen-address=", "--interval=1s", trust, ...certificate, ...alerting]);
    await eventually(() =>
      assert.equal(
        received().find(({ labels }) => labels.port === "6379").annotations.runbook_url,
        "https://wiki.test/runbook#portscopewildcardbind",
      ),
    );
  });
});
