import assert from "node:assert/strict";
import { audit } from "../../../../agent/audit/audit.ts";
import { loadPolicy } from "../../../../agent/audit/load-policy.ts";
import { ciliumConfigOf } from "../../../../collectors/data-planes/cilium.ts";
import { ciliumFactsWithApi } from "../../../support/cilium-scenes.ts";
import { configMap } from "../../../support/cluster-facts.ts";
import { pasted, policyFile } from "../../../support/judging.ts";

const configured = (data) => ({ ciliumConfig: ciliumConfigOf({ data }) });
const PRIVATE_ONLY = configured({ "nodeport-addresses": "10.77.0.0/24" });

async function reportOf(scene, { policy = "", ...cluster } = {}) {
  return audit(ciliumFactsWithApi(scene, cluster), await loadPolicy({ file: policyFile(`version: 1\n${policy}`) }));
}
const ofRule = ({ findings }, ...names) => findings.filter(({ rule }) => names.includes(rule));
const scopeFindings = (report) =>
  ofRule(report, "nodeport-unscoped", "nodeport-family-unscoped", "nodeport-out-of-scope", "kube-proxy-drift").map(
    ({ id }) => id,
  );

describe("Cilium's scope", () => {
  it("is met by nodeport-addresses of one family, since that closes the other", async () => {
    assert.deepEqual(scopeFindings(await reportOf("c119-nodeport-addresses", PRIVATE_ONLY)), []);
  });

  it("is not set by Helm values where the cloud manages Cilium", async () => {
    const { node } = ciliumFactsWithApi("c119-default").kubernetes;
    const labels = { "kubernetes.azure.com/ebpf-dataplane": "cilium" };
    const [{ fix }] = ofRule(await reportOf("c119-default", { node: { ...node, labels } }), "nodeport-unscoped");
    assert.match(fix, /AKS manages Cilium/);
    assert.doesNotMatch(fix, /Helm/);
  });

  it("is met by devices", async () => {
    assert.deepEqual(scopeFindings(await reportOf("c119-devices-eth1", configured({ devices: "eth1" }))), []);
  });

  it("is not that of a leftover ConfigMap of kube-proxy's", async () => {
    const kubeProxy = configMap('nodePortAddresses: ["10.77.0.0/24"]');
    assert.deepEqual(scopeFindings(await reportOf("c119-default", { kubeProxy })), ["nodeport-unscoped"]);
  });

  for (const [scene, data, said] of [
    [
      "c116-default",
      { "nodeport-addresses": "10.77.0.0/24 fd00:77::/64" },
      /takes NodePorts on 198\.51\.100\.10, 2001:db8:1::10,/,
    ],
    [
      "c119-nodeport-addresses",
      { "nodeport-addresses": "10.77.0.0/24,fd00:77::/64" },
      /takes no NodePorts on fd00:77::10,/,
    ],
    ["c119-default", { devices: "eth1" }, /serves through eth0,/],
    ["c119-default", { devices: "!eth1 eth+" }, /serves through eth1,/],
    ["c119-default", { devices: "eth+" }, undefined],
  ]) {
    it(`${said ? "drifts" : "does not drift"} on ${scene} with ${JSON.stringify(data)}`, async () => {
      const [drift] = ofRule(await reportOf(scene, configured(data)), "kube-proxy-drift");
      if (said === undefined) return assert.equal(drift, undefined);
      assert.match(drift.message, said);
      assert.deepEqual(pasted(drift), ["kubectl -n kube-system rollout restart daemonset cilium"]);
    });
  }

  it("warns that ending the drift closes approved NodePorts", async () => {
    const report = await reportOf("c119-default", { ...PRIVATE_ONLY, policy: "nodePorts: { scope: any }" });
    assert.match(ofRule(report, "kube-proxy-drift")[0].fix, /^Caution: .* also closes /);
  });
});

describe("a fix under Cilium", () => {
  const fixOf = async (id, scene, options = {}) =>
    (await reportOf(scene, options)).findings.find((finding) => finding.id.startsWith(id));

  it("gives the settings of the two captured nodes on which only eth1's network answered", async () => {
    const policy = "nodePorts: { scope: [10.77.0.0/24, loopback] }";
    const finding = await fixOf("nodeport-out-of-scope", "c119-default", { policy });
    assert.deepEqual(pasted(finding).slice(0, 3), [
      'nodePort: { addresses: ["10.77.0.0/24"] }',
      "devices: [eth1]",
      "kubectl -n kube-system rollout restart daemonset cilium",
    ]);
    assert.doesNotMatch(finding.fix, /must name loopback/);
    assert.deepEqual(scopeFindings(await reportOf("c119-nodeport-addresses", { policy })), []);
  });

  it("says that loopback cannot be closed", async () => {
    const policy = "nodePorts: { scope: 10.77.0.0/24 }";
    assert.match((await fixOf("nodeport-out-of-scope", "c119-default", { policy })).fix, /must name loopback/);
  });

  for (const scene of ["c119-input-drop", "c119-bpf-routing"]) {
    it(`${scene}: never gives a firewall rule for a port that Cilium serves, nor names kube-proxy's setting`, async () => {
      const policy = `
        nodePorts: { scope: loopback, services: { namespace: default, service: web, scope: private } }
        allow: [{ ports: 8443, scope: private }, { ports: 8081, from: 10.77.0.0/24 }]`.replace(/^ +/gm, "");
      const report = await reportOf(scene, { policy });
      const findings = ofRule(report, "nodeport-out-of-scope", "scope-exceeded", "firewall-bypass").concat(
        ofRule(report, "unexpected-port").filter(({ message }) => /^(hostPort|External port)/.test(message)),
      );
      assert.ok(findings.length > 15);
      for (const { id, fix } of findings) {
        assert.doesNotMatch(fix, /\bnft |iptables |nodePortAddresses|hostIP: /, id);
        assert.match(fix, /nodePort[.:]|ClusterIP|[Rr]emove /, id);
      }
    });
  }

  it("still closes a socket at the firewall", async () => {
    assert.match((await fixOf("wildcard-bind/tcp/2222", "c119-default")).fix, /--dport 2222 .* DROP/);
  });

  it("offers a loopback hostIP only where it was seen to work", async () => {
    const lines = async (scene) => pasted(await fixOf("unexpected-port/tcp/8081", scene));
    assert.ok((await lines("c116-default")).includes("hostIP: 127.0.0.1"));
    assert.ok(!(await lines("c119-default")).includes("hostIP: 127.0.0.1"));
  });

  it("sends a stale entry to Cilium's agent", async () => {
    const stale = ofRule(await reportOf("c119-default", { services: [], pods: [] }), "stale-forward");
    assert.ok(stale.some(({ message }) => message.startsWith("hostPort")));
    for (const { fix } of stale) assert.match(fix, /^cilium-agent is not keeping/);
  });
});
