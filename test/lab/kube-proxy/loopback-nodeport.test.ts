import assert from "node:assert/strict";
import { PORTSCOPE } from "../../support/processes.ts";
import { parse } from "../../support/yaml.ts";
import { startCluster } from "../support/cluster.ts";
import { createTestbed, LINKS } from "../support/testbed.ts";

const PORT = 30080;
const FINDING = "nodeport-out-of-scope/tcp/30080/ingress/controller";
const [PUBLIC, PRIVATE] = [LINKS.outside.node, LINKS.peer.node];

const OPEN_BY_DEFAULT = {
  iptables: ["127.0.0.1", ...PUBLIC, ...PRIVATE],
  nftables: PRIVATE,
};

/** A kube-proxy setting that a fix gives on a line of its own. */
function pasted(fix, key) {
  const line = fix.split("\n").find((each) => each.startsWith(`  ${key}:`));
  assert.ok(line, `no ${key} in: ${fix}`);
  return parse(line);
}

for (const [mode, openByDefault] of Object.entries(OPEN_BY_DEFAULT)) {
  describe(`a NodePort meant for localhost, under real kube-proxy in ${mode} mode`, () => {
    let testbed = null;
    let kubeProxy = null;
    let fix = "";

    /** Audits with no access to the API, and holds the report against real connections to each of the node's addresses. */
    async function auditExpecting(open) {
      const senders = [
        [testbed.node, ["127.0.0.1", "::1"]],
        [testbed.outside, PUBLIC],
        [testbed.peer, PRIVATE],
      ];
      const attempts = senders.flatMap(([host, addresses]) => addresses.map((address) => ({ host, address })));
      const answers = await Promise.all(attempts.map(({ host, address }) => host.reaches(address, PORT)));
      const addresses = attempts.map(({ address }) => address);
      assert.deepEqual(
        addresses.filter((_, index) => answers[index]),
        open,
        "real connections",
      );

      const { code, report } = await testbed.node.audit("--nodeport-scope", "loopback");
      assert.equal(report.complete, true, JSON.stringify(report.collectors));
      const reach = report.ports.filter(({ port }) => port === PORT).flatMap((port) => port.reach);
      assert.deepEqual(
        addresses.filter((address) => reach.some((each) => each.address === address && each.verdict !== "blocked")),
        open,
        "the report",
      );
      const findings = report.findings.filter(({ port, ports = [] }) => port === PORT || ports.includes(PORT));
      const scopeFindings = findings.filter(({ rule }) => rule.startsWith("nodeport-"));
      return { code, report, findings, scopeFindings };
    }

    before(async () => {
      testbed = await createTestbed();
      const cluster = await startCluster(testbed.node);
      await cluster.addService({ namespace: "ingress", name: "controller", nodePort: PORT });
      kubeProxy = await cluster.startKubeProxy({ mode });
    });
    after(() => testbed.close());

    it("is reported with kube-proxy's defaults, although it has no socket", async () => {
      assert.equal(await testbed.node.sh(`ss -Hlnt sport = ${PORT}`), "");
      const { code, report, scopeFindings } = await auditExpecting(openByDefault);
      assert.equal(code, 1);
      assert.equal(report.nodePorts.mode, mode);
      assert.deepEqual(
        scopeFindings.map(({ id, severity, certain }) => ({ id, severity, certain })),
        [{ id: FINDING, severity: "critical", certain: true }],
      );
      assert.deepEqual(
        scopeFindings[0].addresses.filter((address) => !address.startsWith("fe80:")).sort(),
        openByDefault.filter((address) => address !== "127.0.0.1").sort(),
      );
      fix = scopeFindings[0].fix;
      assert.match(fix, /rollout restart daemonset kube-proxy/);

      const table = await testbed.node.run([PORTSCOPE, "--audit", "--nodeport-scope", "loopback"]);
      assert.equal(table.code, 1);
      assert.match(table.stdout, /30080.*ingress\/controller/);
    });

    it("is still reported, for IPv6, after the usual advice of 127.0.0.0/8 alone", async () => {
      await kubeProxy.restart({ nodePortAddresses: ["127.0.0.0/8"] });
      const { code, scopeFindings } = await auditExpecting([
        ...(mode === "iptables" ? ["127.0.0.1"] : []),
        PUBLIC[1],
        PRIVATE[1],
      ]);
      assert.equal(code, 1);
      assert.deepEqual(
        scopeFindings.map(({ rule }) => rule),
        ["nodeport-family-unscoped"],
      );
    });

    it("is no longer reported after the finding's fix and a restart", async () => {
      await kubeProxy.restart(pasted(fix, "nodePortAddresses"));
      const { scopeFindings, findings } = await auditExpecting(mode === "iptables" ? ["127.0.0.1"] : []);
      assert.deepEqual(scopeFindings, []);
      // What is left in iptables mode is true too: a neighbour can route to 127.0.0.1.
      assert.equal(await testbed.outside.reaches("127.0.0.1", PORT), mode === "iptables");
      assert.deepEqual(
        findings.map(({ rule }) => rule),
        mode === "iptables" ? ["loopback-reachable"] : [],
      );
    });

    if (mode === "nftables") {
      it("answers on localhost once the fix's change of mode is made too", async () => {
        await kubeProxy.restart({ ...pasted(fix, "nodePortAddresses"), ...pasted(fix, "mode") });
        assert.deepEqual((await auditExpecting(["127.0.0.1"])).scopeFindings, []);
      });
    }
  });
}
