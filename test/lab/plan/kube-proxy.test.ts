import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { PORTSCOPE } from "../../support/processes.ts";
import { scratch } from "../../support/scratch.ts";
import { stringify } from "../../support/yaml.ts";
import { kubeProxyConfig, kubeProxyConfigMap, NODE_NAME, serviceObjects } from "../support/cluster/objects.ts";
import { startCluster } from "../support/cluster.ts";
import { createTestbed, LINKS, send } from "../support/testbed.ts";
import { foretells, plan } from "./support.ts";

const [NODE_PORT, HEALTH_PORT, METRICS_PORT] = [30080, 30090, 10249];
const PROBES = [NODE_PORT, HEALTH_PORT, METRICS_PORT].flatMap((port) =>
  [
    ["local", ["127.0.0.1"]],
    ["outside", LINKS.outside.node],
    ["peer", LINKS.peer.node],
  ].flatMap(([from, addresses]) => addresses.map((address) => ({ protocol: "tcp", port, from, address }))),
);

describe("plan, under real kube-proxy", () => {
  let testbed;
  let kubeProxy;
  let api;
  const configMap = (settings) => stringify(kubeProxyConfigMap(kubeProxyConfig(settings)));
  const planned = (settings) => plan(testbed.node, ["--kube-proxy", "-", ...api], configMap(settings));

  /** Each probe that the restart turned was foretold, and no other. */
  async function holdAgainstRestart(settings) {
    const [forecast, before] = await Promise.all([planned(settings), send(testbed, PROBES)]);
    assert.equal(forecast.complete, true, forecast.notSeen.join());
    await kubeProxy.stop();
    await kubeProxy.start(settings);
    const after = await send(testbed, PROBES);
    const names = (test) =>
      before.filter(test).map(({ address, port, reachable }) => `${address} ${port} was ${reachable}`);
    const turned = names(({ reachable }, index) => reachable !== after[index].reachable);
    assert.deepEqual(
      names((probe) => foretells(forecast, probe, !probe.reachable)),
      turned,
    );
    assert.ok(turned.length > 0);
  }

  before(async () => {
    testbed = await createTestbed();
    const cluster = await startCluster(testbed.node);
    const spec = { externalTrafficPolicy: "Local", healthCheckNodePort: HEALTH_PORT };
    await cluster.addService({ name: "web", nodePort: NODE_PORT });
    await cluster.addService({ name: "local", nodePort: 30081, loadBalancer: ["192.0.2.9"], spec });
    kubeProxy = await cluster.startKubeProxy({ mode: "iptables" });
    api = ["--kubeconfig", cluster.adminKubeconfig, "--node-name", NODE_NAME];
  });
  after(() => testbed.close());

  it("rebuilds its rules exactly", async () => {
    const forecast = await plan(
      testbed.node,
      ["--iptables", "-", "--noflush", ...api],
      "*nat\n-F KUBE-NODEPORTS\nCOMMIT\n",
    );
    assert.equal(forecast.complete, true, forecast.notSeen.join());
    assert.ok(foretells(forecast, PROBES[1], false), JSON.stringify(forecast.changes));
  });

  it("has check-manifests judge a Service in the mode of the ConfigMap beside it", async () => {
    const file = join(scratch(), "node.json");
    writeFileSync(file, await testbed.node.output([PORTSCOPE, "snapshot", ...api]));
    const service = stringify(serviceObjects({ name: "new", nodePort: 30500 })[0]);
    const answersOutside = async (mode) => {
      const input = `${service}---\n${configMap({ mode })}`;
      const { stdout } = await testbed.node.run(
        [PORTSCOPE, "check-manifests", "-", "--snapshot", file, "--output", "json"],
        { input },
      );
      return JSON.parse(stdout).ports[0].addresses.includes(LINKS.outside.node[0]);
    };
    assert.deepEqual([await answersOutside("iptables"), await answersOutside("nftables")], [true, false]);
  });

  it("does not guess at IPVS mode", async () => assert.equal((await planned({ mode: "ipvs" })).code, 3));

  it("foretells the move to nftables mode", () => holdAgainstRestart({ mode: "nftables" }));

  it("foretells the move back, past a firewall that forwards nothing, with a scope and open metrics", async () => {
    await testbed.node.sh("iptables -P FORWARD DROP");
    await holdAgainstRestart({
      mode: "iptables",
      nodePortAddresses: ["198.51.100.0/24", "127.0.0.0/8", "2001:db8:1::/64"],
      metricsBindAddress: "0.0.0.0:10249",
    });
  });
});
