import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { listReport } from "../../../agent/report/listing.ts";
import { readReport } from "../../../agent/report/schema.ts";
import { eventually } from "../../support/eventually.ts";
import { PROJECT } from "../../support/processes.ts";
import { createAuthority } from "../support/certificates.ts";
import { startCluster } from "../support/cluster.ts";
import { createTestbed } from "../support/testbed.ts";
import { MANIFEST, render } from "./helm.ts";
import { runPod, scrapeToken, VOLUME_CONTROLLERS } from "./pod.ts";

const NODE_IP = "10.77.0.10";

describe("the DaemonSet's containers, run with what the manifest gives them", () => {
  let testbed = null;
  let cluster = null;
  let pod = null;

  async function deploy(yaml) {
    await cluster.kubectl(["apply", "--filename=-"], yaml);
    pod = await runPod(cluster);
  }

  const reportWhere = (check) =>
    eventually(async () => {
      const report = listReport(await readReport(pod.reportFile));
      check(report);
      return report;
    }).catch((error) => assert.fail(`${error.message}\n${pod.agent.stderr}\n${pod.serve.stderr}`));

  const portOf = (report, number) =>
    report.ports.find(({ port }) => port === number) ?? assert.fail(`no port ${number}`);
  const statusOf = (report, collector) => report.collectors.find(({ name }) => name === collector).status;
  const curl = (...args) => testbed.peer.output(["curl", "-fsS", "--noproxy", "*", "--max-time", "20", ...args]);

  /** As the kubelet does: to the node's IP, with no credentials, and trusting any certificate. */
  async function assertProbesPass() {
    const probes = pod.spec.containers.flatMap((each) => [each.startupProbe, each.livenessProbe, each.readinessProbe]);
    for (const { scheme, port, path } of probes.flatMap((probe) => probe?.httpGet ?? [])) {
      await eventually(() => curl("--insecure", `${scheme}://${NODE_IP}:${port}${path}`));
    }
  }

  before(async () => {
    testbed = await createTestbed();
    cluster = await startCluster(testbed.node);
    await cluster.addService({ namespace: "ingress", name: "controller", nodePort: 30080 });
    await Promise.all([cluster.startKubeProxy(), cluster.startControllers(VOLUME_CONTROLLERS)]);
    // A daemon of another user, behind a rule of the legacy back end: between them they take every capability.
    const asNobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"];
    const program = "import signal, socket; server = socket.create_server(('', 7000)); signal.pause()";
    testbed.node.start([...asNobody, "/usr/bin/python3", "-c", program]);
    await testbed.node.sh("iptables-legacy -A INPUT -i eth0 -p tcp --dport 7000 -j DROP");
    await eventually(async () => assert.ok(await testbed.peer.reaches(NODE_IP, 7000)));
  });
  afterEach(() => pod.stop());
  after(() => testbed.close());

  it("audit the whole node, and serve it on the node's own IP from a process with no privilege", async () => {
    await deploy(readFileSync(MANIFEST, "utf8"));
    const report = await reportWhere((report) => {
      assert.equal(report.complete, true, JSON.stringify(report.collectors));
      assert.equal(statusOf(report, "kubernetes"), "ok");
      portOf(report, 10710);
    });
    assert.equal(report.node.name, "node-a");
    assert.equal(portOf(report, 30080).owner.service, "controller");
    assert.match(portOf(report, 7000).owner.exe, /python/);
    assert.equal(portOf(report, 7000).reach.find(({ address }) => address === "198.51.100.10").verdict, "blocked");
    assert.deepEqual(portOf(report, 10710).binds, [NODE_IP]);

    await assertProbesPass();
    const scrape = (...args) => curl(...args, `http://${NODE_IP}:10710/metrics`);
    assert.match(
      await scrape("--oauth2-bearer", await scrapeToken(cluster)),
      /^portscope_finding_info\{.*port="7000"/m,
    );
    const totals = await scrape();
    assert.match(totals, /^portscope_details_withheld 1$/m);
    assert.doesNotMatch(totals, /\{.*(7000|30080|python|controller)/);
    assert.equal(await testbed.outside.reaches("198.51.100.10", 10710), false);

    const [agentPid, servePid] = [await pod.agent.pid(), await pod.serve.pid()];
    assert.match(readFileSync(`/proc/${servePid}/status`, "utf8"), /^Uid:\t10710\t.*^CapBnd:\t0{16}$/ms);
    assert.throws(
      () => readFileSync(`/proc/${servePid}/root/run/secrets/kubernetes.io/serviceaccount/token`),
      /ENOENT/,
    );
    const [, agentPidOnNode] = readFileSync(`/proc/${agentPid}/status`, "utf8").match(/^NSpid:.*\t(\d+)$/m);
    assert.doesNotMatch(await testbed.node.sh("ss -Hlntup"), new RegExp(`pid=${agentPidOnNode},`));
  });

  it("keep their token when the manifest is applied again, and get a new one as the manual says", async () => {
    const apply = () => cluster.kubectl(["apply", "--filename", MANIFEST]);
    await deploy(readFileSync(MANIFEST, "utf8"));
    const first = await scrapeToken(cluster);
    await apply();
    assert.equal(await scrapeToken(cluster), first);
    const [, command] = readFileSync(`${PROJECT}docs/deployment.md`, "utf8").match(/^kubectl (.* delete secret.*)$/m);
    await cluster.kubectl(command.split(" "));
    await apply();
    assert.notEqual(await scrapeToken(cluster), first);
  });

  it("judge by the chart's policy, as does an audit run in the agent's container", async () => {
    await deploy(await render({ policy: "version: 1\nnodePorts: { scope: [loopback] }\n" }));
    const hasFinding = ({ findings }) => assert.ok(findings.some(({ rule }) => rule === "nodeport-out-of-scope"));
    await reportWhere(hasFinding);
    const { code, stdout, stderr } = await pod.exec("agent", ["--audit", "--output=json"]);
    assert.equal(code, 1, stderr);
    hasFinding(JSON.parse(stdout));
    assert.equal(JSON.parse(stdout).complete, true);
  });

  for (const capability of ["DAC_READ_SEARCH", "NET_ADMIN", "NET_RAW", "SYS_PTRACE"]) {
    it(`need ${capability}, and say that the audit is incomplete without it`, async () => {
      await deploy(readFileSync(MANIFEST, "utf8").replace(new RegExp(`${capability}, |, ${capability}`), ""));
      const report = await reportWhere((report) => assert.equal(statusOf(report, "kubernetes"), "ok"));
      assert.equal(report.complete, false);
      const details = report.collectors.map(({ detail }) => detail).join("\n");
      assert.ok(details.includes(capability), details);
    });
  }

  it("in the sockets-only tier, list sockets and NodePorts but claim no verdict and no owner", async () => {
    await deploy(await render({ tier: "sockets-only" }));
    const report = await reportWhere((report) => assert.equal(portOf(report, 30080).evidence, "inferred"));
    assert.deepEqual(Object.fromEntries(report.collectors.map(({ name, status }) => [name, status])), {
      sockets: "ok",
      network: "ok",
      kubernetes: "ok",
      owners: "disabled",
      selinux: "disabled",
      netfilter: "disabled",
      ipvs: "disabled",
      containers: "absent",
      openflow: "disabled",
      bpf: "disabled",
    });
    assert.equal(report.node.selinux, "unknown");
    assert.equal(portOf(report, 7000).owner.exe, undefined);
    const verdicts = report.ports.flatMap(({ reach }) => reach.map(({ verdict }) => verdict));
    assert.ok(verdicts.includes("unknown") && !verdicts.includes("open"), `${verdicts}`);
    assert.equal(report.findings.find(({ port }) => port === 7000).certain, false);

    await assertProbesPass();
    const metrics = await curl(`http://${NODE_IP}:10710/metrics`);
    assert.match(metrics, /^portscope_collector_status\{collector="netfilter",status="disabled"\} 1$/m);
  });

  it("with TLS, serve only clients that have a certificate, and still answer the probes", async () => {
    const authority = await createAuthority();
    const [server, client] = [await authority.issue(NODE_IP), await authority.issue("prometheus")];
    const files = { "tls.crt": server.certFile, "tls.key": server.keyFile, "ca.crt": authority.certFile };
    await cluster.kubectl(["apply", "--filename", MANIFEST]);
    await cluster.kubectl([
      ...["create", "secret", "generic", "tls", "-n", "portscope"],
      ...Object.entries(files).map(([name, path]) => `--from-file=${name}=${path}`),
    ]);
    await cluster.kubectl([
      "create",
      "configmap",
      "ca",
      "-n",
      "portscope",
      `--from-file=root.pem=${authority.certFile}`,
    ]);
    await deploy(
      await render({
        port: 19000,
        enableReports: true,
        tls: { secretName: "tls", requireClientCertificate: true },
        caBundle: { configMapName: "ca", key: "root.pem" },
      }),
    );
    await assertProbesPass();
    const token = ["--oauth2-bearer", await scrapeToken(cluster)];
    const request = [...token, "--cacert", authority.certFile, `https://${NODE_IP}:19000/api/v1/report`];
    await assert.rejects(curl(...request), /error: 40[13]/);
    await eventually(async () => {
      const report = JSON.parse(await curl("--cert", client.certFile, "--key", client.keyFile, ...request));
      assert.equal(statusOf(report, "kubernetes"), "ok");
    });
  });
});
