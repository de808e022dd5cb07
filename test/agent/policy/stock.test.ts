import assert from "node:assert/strict";
import { audit } from "../../../agent/audit/audit.ts";
import { loadPolicy } from "../../../agent/audit/load-policy.ts";
import { BUILT_IN_POLICY } from "../../../agent/policy/policy.ts";
import { exposedPort, findingsOn, nodePort, policyFile, summary } from "../../support/judging.ts";
import { STOCK, stockFacts } from "../../support/stock.ts";

const loud = (report) => summary(report).filter((line) => !line.startsWith("info"));
const under = async (text, facts) => audit(facts, await loadPolicy({ file: policyFile(`version: 1\n${text}`) }));
const withHolders = (facts, holders) => ({ ...facts, owners: { ...facts.owners, holders } });

/** Each keeps what its owner can choose for itself: the process's name, the file's name or the workload's. */
const strangers = ({ process, exe, workload = process }) => [
  { pid: 9, process, exe: `/tmp/bin/${exe.split("/").pop()}`, user: "mallory", unit: "user@1000.service" },
  { pid: 9, process, exe, user: "root", namespace: "shop", workload, pod: `${workload}-x`, container: "c" },
];

describe("a stock node", () => {
  for (const name of STOCK) {
    it(`is complete and quiet: ${name}`, () => {
      const report = audit(stockFacts(name), BUILT_IN_POLICY);
      assert.ok(report.complete);
      assert.deepEqual(loud(report), name === "gke" ? ["critical wildcard-bind/tcp/10255/kubelet.service"] : []);
    });

    it(`reports a stranger on each of its ports: ${name}`, () => {
      const facts = stockFacts(name);
      for (const { inode, port, address } of facts.sockets.listeners) {
        for (const stranger of strangers({ exe: "/usr/bin/tunnel", ...facts.owners.holders[inode] })) {
          const taken = facts.sockets.listeners.filter((one) => one.port === port).map((one) => [one.inode, stranger]);
          const holders = { ...facts.owners.holders, ...Object.fromEntries(taken) };
          const report = audit(withHolders(facts, holders), BUILT_IN_POLICY);
          const { approval, expected } = report.ports.find((found) => found.port === port);
          assert.deepEqual([port, approval, expected], [port, undefined, address === "127.0.0.1"]);
        }
      }
    });
  }

  it("gives the distribution's own place for a setting", () => {
    const fix = (name) => audit(stockFacts(name), BUILT_IN_POLICY).findings[0].fix;
    assert.match(fix("gke"), /^Have GKE turn it off/);
    assert.match(fix("eks"), /^Set this in the ConfigMap kube-system\/kube-proxy-config/);
  });

  it("keeps Pod Identity's credentials to their own address", () => {
    const facts = stockFacts("eks");
    facts.sockets.listeners.find(({ port }) => port === 80).address = "0.0.0.0";
    assert.deepEqual(loud(audit(facts, BUILT_IN_POLICY)), [
      "warning scope-exceeded/tcp/80/kube-system/eks-pod-identity-agent",
    ]);
  });

  it("knows Talos's services by their users, where their processes are out of sight", () => {
    const facts = stockFacts("talos");
    const seenAs = (users) => {
      const outside = facts.sockets.listeners
        .filter(({ port }) => port in users)
        .map(({ inode, port }) => [inode, { process: "a service of Talos", user: users[port], outside: true }]);
      return loud(
        audit(withHolders(facts, { ...facts.owners.holders, ...Object.fromEntries(outside) }), BUILT_IN_POLICY),
      );
    };
    assert.deepEqual(seenAs({ 50000: "50", 50001: "51" }), []);
    assert.deepEqual(seenAs({ 50000: "1000", 50001: "51" }), ["warning wildcard-bind/tcp/50000"]);
  });

  it("allows port 53 only as a forward to Docker's resolver", async () => {
    const to = (address) => exposedPort(53, {}, { kind: "forward", insight: { targets: [{ address, port: 40000 }] } });
    assert.deepEqual(await findingsOn([to("127.0.0.11")]), []);
    assert.deepEqual(await findingsOn([to("10.244.0.2")]), ["warning unexpected-port/tcp/53"]);
    assert.deepEqual(await findingsOn([exposedPort(53, { exe: "/tmp/dns" })]), ["warning wildcard-bind/tcp/53/dns"]);
  });

  it("only notes the NodePorts of k3s's own Traefik, until there is another", async () => {
    const k3s = { owners: stockFacts("k3s").owners };
    const traefik = nodePort(31080, "kube-system/traefik");
    assert.deepEqual(await findingsOn([traefik], k3s), ["info nodeport-unscoped"]);
    assert.deepEqual(await findingsOn([traefik]), ["warning nodeport-unscoped"]);
    assert.deepEqual(await findingsOn([traefik, nodePort(30080, "shop/web")], k3s), ["warning nodeport-unscoped"]);
  });
});

describe("a vendor's default that CIS advises against", () => {
  const METRICS = "scope-exceeded/tcp/10249/kube-system/kube-proxy";

  it("is info, and says both", () => {
    const report = audit(stockFacts("eks"), BUILT_IN_POLICY);
    assert.deepEqual(summary(report), [`info ${METRICS}`, "info selinux-not-enforcing"]);
    for (const { message } of report.findings) assert.match(message, /(EKS|Amazon Linux)'s default.* CIS /);
  });

  for (const [policy, raised] of [
    ["rules: { scope-exceeded: warning }", METRICS],
    ["allow: { ports: 10249, scope: loopback }", METRICS],
    ["selinux: { mode: enforcing }", "selinux-not-enforcing"],
  ]) {
    it(`is raised by ${policy}`, async () => {
      assert.deepEqual(loud(await under(policy, stockFacts("eks"))), [`warning ${raised}`]);
    });
  }

  it("is a warning on a node of no such vendor", () => {
    const facts = stockFacts("eks");
    facts.sockets.listeners = facts.sockets.listeners.filter(({ port }) => port === 10249);
    const [{ inode }] = facts.sockets.listeners;
    const report = audit(withHolders(facts, { [inode]: facts.owners.holders[inode] }), BUILT_IN_POLICY);
    assert.deepEqual(loud(report), [`warning ${METRICS}`, "warning selinux-not-enforcing"]);
  });
});
