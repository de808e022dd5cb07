import assert from "node:assert/strict";
import { clusterFacts, configMap, findingsOf, sceneConfigMap } from "../../../support/cluster-facts.ts";
import { judged, PRIVATE, PUBLIC } from "../../../support/judging.ts";
import { SCENES } from "../../../support/scenes.ts";

const drift = (scene, changes = {}) => findingsOf("kube-proxy-drift", clusterFacts(scene, changes));

describe("kube-proxy-drift", () => {
  for (const scene of SCENES.filter((name) => name.startsWith("k"))) {
    it(`is quiet on ${scene} with the config that wrote its rules`, async () =>
      assert.deepEqual(await drift(scene), []));
  }

  for (const variants of [
    ["default", "loopback", "loopback-dual", "primary", "no-localhost"].map((name) => `k134-iptables-${name}`),
    ["default", "all", "loopback"].map((name) => `k134-nftables-${name}`),
    ["k123-iptables-default", "k123-iptables-loopback"],
    ["k117-iptables-default", "k117-iptables-loopback"],
  ]) {
    it(`fires for each one's rules under another's config: ${variants.join(", ")}`, async () => {
      for (const scene of variants) {
        for (const other of variants.filter((name) => name !== scene)) {
          const found = await drift(scene, { kubeProxy: sceneConfigMap(other) });
          const grades = found.map(({ id, severity, certain }) => [id, severity, certain]);
          assert.deepEqual(grades, [["kube-proxy-drift", "warning", true]], `${scene} under ${other}`);
        }
      }
    });
  }

  it("names the addresses, the source and the restart", async () => {
    const kubeProxy = configMap("nodePortAddresses: [primary]");
    const [{ message, fix, addresses, ports }] = await drift("k134-iptables-default", { kubeProxy });
    assert.deepEqual(addresses, ["127.0.0.1", PUBLIC, "2001:db8:1::10"]);
    assert.ok(ports.includes(30080));
    assert.match(message, /takes NodePorts on 127\.0\.0\.1, .*ConfigMap kube-system\/kube-proxy \(primary\).*iptables/);
    assert.match(fix, /\n {2}kubectl -n kube-system rollout restart daemonset kube-proxy$/);
  });

  for (const [text, cause] of [
    ["nodeportAddresses: [127.0.0.0/8]", /ignores the key nodeportAddresses/],
    ["iptables: { nodePortAddresses: [127.0.0.0/8] }", /ignores the key iptables\.nodePortAddresses/],
    ["bindAddress: 127.0.0.1", /bindAddress is 127\.0\.0\.1 .* binds nothing/],
    ["nodePortAddresses: 127.0.0.0/8", /cannot start .* not a list/],
    ["nodePortAddresses: [127.0.0.1]", /cannot start .* "127\.0\.0\.1" is not a CIDR/],
  ]) {
    it(`names the cause in ${text}`, async () => {
      assert.match((await drift("k134-iptables-default", { kubeProxy: configMap(text) }))[0].message, cause);
    });
  }

  it("names a flag that --config overrides, and a ConfigMap that is not read", async () => {
    const overridden = { ...configMap("mode: iptables"), ignoredKey: "--nodeport-addresses" };
    assert.match((await drift("k134-iptables-default", { kubeProxy: overridden }))[0].message, /--config overrides/);
    const unused = { ...sceneConfigMap("k134-iptables-primary"), unused: true };
    assert.match((await drift("k134-iptables-default", { kubeProxy: unused }))[0].fix, /runs without --config/);
  });

  it("is quiet for a bindAddress that is the node's own, and where primary cannot be resolved", async () => {
    assert.deepEqual(await drift("k134-iptables-default", { kubeProxy: configMap(`bindAddress: ${PRIVATE}`) }), []);
    assert.deepEqual(await drift("k134-nftables-default", { node: undefined }), []);
  });

  it("compares IPVS by its addresses, which never include loopback and may be none", async () => {
    const count = async (addresses, text) => {
      const proxy = { mode: "ipvs", families: [4], wildcardFamilies: [], addresses };
      const { findings } = await judged([], { proxy, kubernetes: { kubeProxy: configMap(text) } });
      return findings.filter(({ rule }) => rule === "kube-proxy-drift").length;
    };
    assert.equal(await count([PUBLIC, PRIVATE], "mode: ipvs"), 0);
    assert.equal(await count([], "mode: ipvs"), 0);
    assert.equal(await count([PRIVATE], "nodePortAddresses: [10.77.0.0/24, 127.0.0.0/8]"), 0);
    assert.equal(await count([PUBLIC, PRIVATE], "nodePortAddresses: [10.77.0.0/24]"), 1);
  });
});
