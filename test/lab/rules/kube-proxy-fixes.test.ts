import assert from "node:assert/strict";
import { dirname } from "node:path";
import { pasted, policyFile } from "../../support/judging.ts";
import { tcpOn } from "../../support/values.ts";
import { parse } from "../../support/yaml.ts";
import { startCluster } from "../support/cluster.ts";
import { tryFix } from "../support/fixes.ts";
import { createTestbed, LINKS } from "../support/testbed.ts";

describe("a finding's fix, under real kube-proxy", () => {
  let [testbed, cluster, kubeProxy] = [];
  before(async () => {
    testbed = await createTestbed();
    cluster = await startCluster(testbed.node);
    await cluster.addService({ namespace: "shop", name: "web", nodePort: 30080 });
    kubeProxy = await cluster.startKubeProxy();
  });
  after(() => testbed.close());

  async function nodePortFindings(...flags) {
    const { report } = await testbed.node.audit(...flags);
    return report.findings.filter(({ rule }) => rule.startsWith("nodeport-"));
  }

  /** What the fix says to set in kube-proxy's configuration. */
  const settingsIn = (finding) =>
    parse(
      pasted(finding)
        .filter((line) => /^\w+: /.test(line))
        .join("\n"),
    );

  it("gives a host process its port back", async () => {
    const { node, outside } = testbed;
    await cluster.addService({ namespace: "shop", name: "squatted", nodePort: 30090, endpoints: [] });
    await kubeProxy.synced();
    const squatter = await node.listen(tcpOn(["::"], 30090));
    const targets = tcpOn(LINKS.outside.node, 30090);
    assert.deepEqual(await outside.probe(targets), [false, false]);
    const [conflict, ...others] = await nodePortFindings("--nodeport-scope=any");
    assert.deepEqual([conflict.rule, conflict.port, others], ["nodeport-conflict", 30090, []]);

    const env = {
      KUBECONFIG: cluster.adminKubeconfig,
      KUBECACHEDIR: "/run/kubectl",
      PATH: `${dirname(cluster.tool("kubectl"))}:${process.env.PATH}`,
    };
    await node.output(["bash", "-eo", "pipefail", "-c", pasted(conflict).join("\n")], { env });
    await kubeProxy.synced();

    assert.deepEqual(await outside.probe(targets, 10), [true, true]);
    assert.deepEqual(await nodePortFindings("--nodeport-scope=any"), []);
    await squatter.stop();
  });

  it("closes one NodePort with its first step, and leaves the excepted one open", async () => {
    const { node, outside } = testbed;
    await cluster.addService({ namespace: "ingress", name: "controller", nodePort: 30443 });
    await kubeProxy.synced();
    const policy =
      "version: 1\nnodePorts: { scope: [loopback, private], services: { namespace: ingress, scope: any } }";
    const [{ steps, fix }] = await node.findings("nodeport-out-of-scope/tcp/30080", "--policy", policyFile(policy));
    const probe = (port) => (seconds) => outside.probe(tcpOn(LINKS.outside.node, port), seconds);

    const undo = await tryFix({ steps: steps.slice(0, 1), fix }, node.sh, probe(30080));

    assert.deepEqual(await probe(30443)(10), [true, true]);
    assert.match(steps[1].summary, /^Caution: .* also closes tcp\/30443 of Service ingress\/controller/);
    await undo();
    await cluster.deleteService("ingress", "controller");
  });

  for (const mode of ["iptables", "nftables"]) {
    it(`closes the family that the scope left out, in ${mode} mode`, async () => {
      const { outside, peer } = testbed;
      await kubeProxy.restart({ mode, nodePortAddresses: ["10.77.0.0/24"] });
      assert.deepEqual(await outside.probe(tcpOn(LINKS.outside.node, 30080), 3), [false, true]);
      const findings = await nodePortFindings();
      assert.deepEqual(
        findings.map(({ id }) => id),
        ["nodeport-family-unscoped/ipv6"],
      );

      await kubeProxy.restart(settingsIn(findings[0]));

      assert.deepEqual(await outside.probe(tcpOn(LINKS.outside.node, 30080)), [false, false]);
      assert.deepEqual(await peer.probe(tcpOn(LINKS.peer.node, 30080), 10), [true, true]);
      assert.deepEqual(await nodePortFindings(), []);
    });
  }

  it("brings a NodePort from nftables mode to loopback, which that mode cannot serve", async () => {
    const { node, peer } = testbed;
    await kubeProxy.restart({ mode: "nftables", nodePortAddresses: null });
    const [outOfScope] = await nodePortFindings("--nodeport-scope=loopback");
    assert.equal(outOfScope.id, "nodeport-out-of-scope/tcp/30080/shop/web");

    await kubeProxy.restart(settingsIn(outOfScope));

    assert.deepEqual(await peer.probe(tcpOn(LINKS.peer.node, 30080)), [false, false]);
    assert.deepEqual(await node.probe(tcpOn(["127.0.0.1"], 30080), 10), [true]);
    assert.deepEqual(await nodePortFindings("--nodeport-scope=loopback"), []);
  });
});
