import assert from "node:assert/strict";
import { readSettled } from "../../../../agent/audit/settle.ts";
import { clusterFacts, findingsOf, pod, withStatus } from "../../../support/cluster-facts.ts";
import { SCENES } from "../../../support/scenes.ts";

const SCENE = "k134-iptables-default";
const ids = async (facts) => (await findingsOf("forward-missing", facts)).map(({ id }) => id);
function withNodePorts(...numbers) {
  const ports = numbers.map((nodePort) => ({ protocol: "tcp", port: 80, nodePort }));
  const added = { namespace: "shop", name: "new", clusterAddresses: ["10.96.9.9"], externalAddresses: [], ports };
  return clusterFacts(SCENE, { services: [...clusterFacts(SCENE).kubernetes.services, added] });
}

describe("forward-missing", () => {
  it("is quiet on every scene of kube-proxy's", async () => {
    for (const scene of SCENES.filter((name) => name.startsWith("k")))
      assert.deepEqual(await ids(clusterFacts(scene)), [], scene);
  });

  it("names a NodePort that has no rule, and many of them once", async () => {
    assert.deepEqual(await ids(withNodePorts(31999)), ["forward-missing/tcp/31999/shop/new"]);
    const many = Array.from({ length: 11 }, (_, index) => 31900 + index);
    assert.deepEqual(await ids(withNodePorts(...many)), ["forward-missing"]);
  });

  it("is quiet where the rules were not read", async () =>
    assert.deepEqual(await ids(withStatus(withNodePorts(31999), "netfilter", "failed")), []));

  it("names a hostPort that has no rule, once its pod has an address", async () => {
    const hostPorts = [8080, 9999].map((port) => ({ protocol: "tcp", port }));
    const withPod = (changes) => clusterFacts("host-cni-portmap", { pods: [pod("edge", { hostPorts, ...changes })] });
    assert.match((await ids(withPod({}))).join(), /^forward-missing\/tcp\/9999[^,]*$/);
    assert.deepEqual(await ids(withPod({ addresses: [] })), []);
  });

  it("waits for a second reading, and reports only what both show", async () => {
    const readings = [withNodePorts(31998, 31999), withNodePorts(31997, 31999)];
    assert.deepEqual(await ids(await readSettled(async () => readings.shift(), 0)), [
      "forward-missing/tcp/31999/shop/new",
    ]);
  });
});
