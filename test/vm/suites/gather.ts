import assert from "node:assert/strict";
import { readdirSync, statSync } from "node:fs";
import { PORTSCOPE } from "../../support/processes.ts";
import { scratch } from "../../support/scratch.ts";

/** `gather`, through the real API server, kubelet and container runtime. */
export function itGathers(node) {
  it("saves the node's snapshot, and names a node that has no agent", async () => {
    const { cluster } = node;
    const folder = scratch();
    await node.readyPod("portscope", "portscope");
    const portscope = (...args) => cluster.node.run([PORTSCOPE, ...args]);
    // For another system, so that the DaemonSet makes no pod for it.
    const metadata = { name: "windows-1", labels: { "kubernetes.io/os": "windows" } };
    await cluster.apply({ apiVersion: "v1", kind: "Node", metadata });
    const gathered = await portscope("gather", folder, `--kubeconfig=${cluster.adminKubeconfig}`, "--timeout=10m");
    await cluster.kubectl(["delete", "node", metadata.name]);
    assert.deepEqual(
      [gathered.code, gathered.stderr],
      [3, "portscope: windows-1: missing: It has no portscope pod in the namespace portscope.\n"],
    );
    assert.deepEqual(readdirSync(folder).sort(), ["node-a.json", "windows-1.missing"]);
    assert.equal(statSync(`${folder}/node-a.json`).mode & 0o777, 0o600);

    const { covered, missing, ports } = JSON.parse(
      (await portscope("fleet", folder, "--port=10250", "--output=json")).stdout,
    );
    assert.deepEqual([covered, missing.map((gap) => gap.node)], [["node-a"], ["windows-1"]]);
    assert.deepEqual(
      ports.map(({ owner, nodes }) => [owner.process, nodes]),
      [["kubelet", ["node-a"]]],
    );
  });
}
