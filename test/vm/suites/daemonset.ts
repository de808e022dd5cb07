import assert from "node:assert/strict";
import { patiently } from "../support/guest.ts";
import { assertComplete, assertOwner, portOf, warningsOf } from "../support/report.ts";

/** What must hold of the DaemonSet on a stock node, under either security module. */
export function itRunsTheDaemonSet(node, { selinux }) {
  let report = null;

  it("becomes Ready with no privileged container, and no restart", async () => {
    const { spec, status } = await node.readyPod("portscope", "portscope");
    assert.deepEqual(
      spec.containers.filter((container) => container.securityContext.privileged),
      [],
    );
    assert.deepEqual(
      status.containerStatuses.map((container) => container.restartCount),
      [0, 0],
    );
  });

  it("gives a complete report, from every collector", async () => {
    await node.readyPod("kube-system", "kube-proxy");
    // The agent may start before kube-proxy has opened the way to the API server.
    await patiently(async () => {
      report = await node.report();
      assertComplete(report);
    });
    const notOk = report.collectors.filter(
      ({ name, status, detail }) => status !== "ok" || (["selinux", "bpf"].includes(name) && detail),
    );
    // No pod has a network of its own yet.
    const absent = [...(selinux === "disabled" ? ["selinux"] : []), "containers", "openflow"];
    assert.deepEqual(
      notOk,
      absent.map((name) => ({ name, status: "absent" })),
    );
  });

  it("describes the host, not the image", async () => {
    const kernel = (await node.guest.sh("uname -r")).trim();
    const platform = { manufacturer: "QEMU", virtual: true };
    assert.deepEqual(report.node, { name: "node-a", os: "Guest Linux", kernel, platform, selinux });
  });

  it("tells a scrape with the token its ports, owners and approvals", async () => {
    const metrics = await patiently(node.metrics);
    assert.match(metrics, /^portscope_audit_complete 1$/m);
    assert.match(metrics, new RegExp(`^portscope_selinux_mode\\{mode="${selinux}"\\} 1$`, "m"));
    assert.match(metrics, /^portscope_port_info\{.*port="10250".*process="kubelet".*approval_source="[^"]/m);
    assert.match(metrics, /^portscope_details_withheld 0$/m);
  });

  it("tells a neighbour without the token no port, owner or approval", async () => {
    const totals = await node.get("/metrics");
    assert.match(totals, /^portscope_details_withheld 1$/m);
    assert.match(totals, /^portscope_audit_complete 1$/m);
    assert.match(totals, /^portscope_ports\{.*\} [1-9]/m);
    const labels = totals.match(/\{.*\}/g).join("\n");
    assert.doesNotMatch(labels, /\d\d|kubelet|sshd|chronyd|\b(id|port|process|workload\w*|approv\w*)=/);
    for (const request of [["/"], ["/api/v1/report"], ["/metrics", "--oauth2-bearer", "wrong"]])
      await assert.rejects(node.get(...request), /error: 401/);
  });

  it("has nothing from Node itself in its log", async () => {
    assert.doesNotMatch(await node.guest.sh("cat /var/log/pods/portscope_*/*/*.log"), /\(node:\d+\)|Warning:/);
  });

  it("raises no warning on the stock node", () => {
    assert.deepEqual(warningsOf(report), []);
  });

  it("shows its own port as expected, on the node's address alone", () => {
    const own = portOf(report, "tcp/10710");
    assert.deepEqual([own.expected, own.binds], [true, ["10.77.0.20"]]);
    assertOwner(own, { namespace: "portscope", workload: "portscope", container: "serve" });
  });
}
