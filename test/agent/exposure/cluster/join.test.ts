import assert from "node:assert/strict";
import { audit } from "../../../../agent/audit/audit.ts";
import { loadPolicy } from "../../../../agent/audit/load-policy.ts";
import { nameOwners } from "../../../../agent/exposure/cluster/owners.ts";
import { expose } from "../../../../agent/exposure/expose.ts";
import { clusterFacts, pod, reportOn, withStatus } from "../../../support/cluster-facts.ts";
import { exposedPort, PRIVATE, PUBLIC } from "../../../support/judging.ts";

const SCENE = "k134-iptables-default";
const NODE_PORTS = [30053, 30080, 30081, 30082, 30083, 30084];
const ownersOf = (ports, changes = {}) =>
  nameOwners(ports, clusterFacts(SCENE, changes).kubernetes).map(({ owner }) => owner);
const nodePortsOf = ({ ports }) => ports.filter(({ kind }) => kind === "nodeport").sort((a, b) => a.port - b.port);

describe("owners by name", () => {
  it("names the pod and workload that hold a socket", () => {
    const socket = exposedPort(9100, { pid: 7 }, { insight: { podUid: "uid-exporter" } });
    assert.deepEqual(ownersOf([socket, exposedPort(22, { pid: 8 })], { pods: [pod("exporter")] }), [
      { pid: 7, pod: "exporter-x7k2p", namespace: "apps", workload: "exporter" },
      { pid: 8 },
    ]);
  });

  it("names the Service of a health-check port, unless another program holds it", () => {
    const proxy = { process: "kube-proxy", pod: "kube-proxy-abcde", namespace: "kube-system", workload: "kube-proxy" };
    assert.deepEqual(ownersOf([exposedPort(30085, proxy), exposedPort(30085, { process: "nc" })]), [
      { process: "kube-proxy", namespace: "default", service: "lb" },
      { process: "nc" },
    ]);
  });

  it("names the Services that IPVS does not, and parts two that share a port number", () => {
    const service = (name, address) => ({
      namespace: "edge",
      name,
      clusterAddresses: [],
      externalAddresses: [address],
      ports: [{ protocol: "tcp", port: 443, nodePort: name === "a" ? 30443 : undefined }],
    });
    const shared = exposedPort(443, {}, { kind: "service", verdicts: { [PUBLIC]: "open", [PRIVATE]: "open" } });
    const facts = clusterFacts(SCENE, { services: [service("a", PUBLIC), service("b", PRIVATE)] });
    const ports = nameOwners([shared, exposedPort(30443, {}, { kind: "nodeport" })], facts.kubernetes);
    assert.deepEqual(
      ports.map(({ port, owner, exposure }) => `${port} ${owner.service} ${exposure}`),
      ["443 a public", "443 b private", "30443 a public"],
    );
  });

  it("gives a hostPort's finding the same id whatever its pod is called", async () => {
    const hostPorts = [{ protocol: "tcp", port: 8080 }];
    for (const name of ["edge-aaaaa", "edge-bbbbb"]) {
      const report = await reportOn(clusterFacts("host-cni-portmap", { pods: [pod("edge", { name, hostPorts })] }));
      assert.equal(report.findings.find(({ id }) => id === "unexpected-port/tcp/8080/apps/edge").owner.pod, name);
    }
  });
});

describe("ports that only the API tells of", () => {
  it("knows a NodePort to a database by its Service's port", async () => {
    const ports = [{ protocol: "tcp", port: 5432, nodePort: 30432 }];
    const services = [{ namespace: "shop", name: "db", clusterAddresses: [], externalAddresses: [], ports }];
    const facts = withStatus(clusterFacts(SCENE, { services }), "netfilter", "failed");
    const { findings } = audit(facts, await loadPolicy({ nodePortScope: ["any"] }));
    assert.match(findings.find(({ port }) => port === 30432).message, /looks like PostgreSQL/);
  });

  it("infers none while the rules can be read", () => {
    assert.ok(expose(clusterFacts(SCENE)).ports.every(({ evidence }) => evidence === "observed"));
  });

  for (const [dataPlane, name] of [
    ["cilium", /^Cilium/],
    ["calico", /^Calico/],
    ["ovn", /^OVN/],
  ]) {
    it(`lists the NodePorts of ${dataPlane} as unknown, and the report as incomplete`, async () => {
      const { services } = clusterFacts(SCENE).kubernetes;
      const report = await reportOn(clusterFacts("host-no-firewall", { services, dataPlane }));
      const ports = nodePortsOf(report);
      assert.deepEqual(
        ports.map(({ port }) => port),
        NODE_PORTS,
      );
      for (const { evidence, exposure, reach, indirect } of ports) {
        assert.ok(indirect.some((path) => path.address === PUBLIC && path.interface === "eth1"));
        assert.deepEqual([evidence, exposure], ["inferred", "public"]);
        assert.ok([...reach, ...indirect].every(({ verdict, reason }) => verdict === "unknown" && name.test(reason)));
      }
      assert.equal(report.complete, false);
      assert.equal(report.findings.find(({ rule }) => rule === "nodeport-unscoped").certain, false);
    });
  }

  it("does not call a NodePort closed by rules that kube-proxy left behind", () => {
    const ports = nodePortsOf(expose(clusterFacts("k134-iptables-loopback-dual", { dataPlane: "cilium" })));
    assert.deepEqual(
      ports.map(({ port, reach }) => `${port} ${reach.find(({ address }) => address === PUBLIC).verdict}`),
      NODE_PORTS.map((port) => `${port} unknown`),
    );
  });

  for (const [status, complete] of [
    ["disabled", true],
    ["failed", false],
  ]) {
    it(`infers them when netfilter is ${status}, in place of an old kube-proxy's sockets`, async () => {
      const report = await reportOn(withStatus(clusterFacts("k123-iptables-default"), "netfilter", status));
      assert.deepEqual(
        report.ports.filter(({ port }) => port === 30080).map(({ kind, evidence }) => `${kind} ${evidence}`),
        ["nodeport inferred"],
      );
      assert.equal(report.complete, complete);
    });
  }

  it("infers load-balancer addresses and hostPorts, each in its own families", () => {
    const services = [
      {
        namespace: "edge",
        name: "lb",
        clusterAddresses: ["10.96.0.9"],
        externalAddresses: ["192.0.2.7"],
        ports: [{ protocol: "tcp", port: 443, nodePort: 30443 }],
      },
    ];
    const hostPorts = [PRIVATE, "127.0.0.1"].map((address) => ({ protocol: "tcp", port: 4000, address }));
    const facts = clusterFacts("host-no-firewall", {
      services,
      pods: [pod("edge", { hostPorts })],
      dataPlane: "cilium",
    });
    const reach = expose(facts)
      .ports.filter(({ evidence }) => evidence === "inferred")
      .map((port) =>
        port.reach.map((entry) => `${entry.address} ${entry.interface}${entry.local === false ? "*" : ""}`),
      );
    assert.deepEqual(reach, [
      ["192.0.2.7 eth0*", "192.0.2.7 eth1*"],
      [`${PRIVATE} eth1`, "127.0.0.1 lo"],
      [`${PRIVATE} eth1`, "10.244.0.1 cni0", "127.0.0.1 lo", "127.0.0.53 lo", `${PUBLIC} eth0`],
    ]);
  });
});
