import assert from "node:assert/strict";
import { reachFindings } from "../../support/firewall.ts";
import { tcpOn } from "../../support/values.ts";
import { assertAnswers, loadFirewall, policyFlags, probes } from "../firewall/support.ts";
import { tryFix } from "../support/fixes.ts";
import { loadScene } from "../support/scene.ts";
import { createTestbed, LINKS } from "../support/testbed.ts";

const [PUBLIC, PRIVATE] = [LINKS.outside.node, LINKS.peer.node];
const VIRTUAL = "192.0.2.80";
const SCOPE = ["loopback", "interface:eth1"];

describe("a scope of interface:eth1", () => {
  let testbed = null;
  beforeEach(async () => {
    testbed = await createTestbed();
  });
  afterEach(() => testbed.close());

  /** Runs the finding's first step, which must keep eth0's neighbour from `addresses`, and end the finding. */
  async function assertFixCloses(id, flags, addresses, port) {
    const { node, outside, peer } = testbed;
    const [found] = await node.findings(id, ...flags);
    assert.ok(found?.certain, id);
    await tryFix({ ...found, steps: found.steps.slice(0, 1) }, node.sh, (seconds) =>
      outside.probe(tcpOn(addresses, port), seconds),
    );
    assert.deepEqual(await peer.probe(tcpOn(PRIVATE, port), 10), [true, true]);
    assert.deepEqual(await node.findings(id, ...flags), []);
    return found;
  }

  for (const [tool, setup] of Object.entries({
    nft: "true",
    iptables: "iptables-nft -A INPUT -p tcp --dport 9 -j DROP",
  })) {
    it(`is exceeded by a socket on eth1's addresses that eth0's neighbour reaches, until the fix with ${tool}`, async () => {
      await testbed.node.sh(setup);
      await testbed.node.listen(tcpOn(PRIVATE, 7000));
      const flags = policyFlags({ allow: [{ ports: 7000, scope: SCOPE }] });
      const { message, steps } = await assertFixCloses("scope-exceeded/tcp/7000", flags, PRIVATE, 7000);
      assert.match(message, /10\.77\.0\.10, fd00:77::10 through eth0, outside its scope/);
      assert.ok(steps[0].text.startsWith(tool), steps[0].text);
      assert.deepEqual(await testbed.pod.probe(tcpOn(PRIVATE, 7000), 10), [true, true]);
    });
  }

  it("keeps a virtual address open by eth1 alone", async () => {
    await testbed.node.sh(`ip address add ${VIRTUAL}/32 dev lo`);
    await testbed.node.listen(tcpOn(["::"], 7000));
    const flags = policyFlags({ allow: [{ ports: 7000, scope: SCOPE }] });
    await assertFixCloses("scope-exceeded/tcp/7000", flags, [...PUBLIC, ...PRIVATE, VIRTUAL], 7000);
    assert.deepEqual(await testbed.peer.probe(tcpOn([VIRTUAL], 7000), 10), [true]);
  });

  it("is kept by a rule that lets in eth1 alone, and widened by a network or another interface", async () => {
    const { node } = testbed;
    await node.listen([...tcpOn(["::"], 7000), ...tcpOn(PRIVATE, 7001), ...tcpOn(["::"], 7002)]);
    await node.sh(
      "for tool in iptables-nft ip6tables-nft; do $tool -A INPUT -i eth0 -p tcp --dport 7000 -j DROP; done",
    );
    const allow = [
      { ports: 7000, scope: SCOPE },
      { ports: 7001, scope: [...SCOPE, "private"] },
      { ports: 7002, scope: [...SCOPE, "interface:eth0"] },
    ];
    assert.deepEqual(reachFindings((await node.audit(...policyFlags({ allow }))).report), []);
  });

  for (const [scene, addresses] of Object.entries({
    "k134-iptables-private-dual": PRIVATE,
    "k134-nftables-all": [...PUBLIC, ...PRIVATE],
  })) {
    it(`holds the NodePorts of ${scene} to arrival by eth1`, async () => {
      await loadScene(testbed, scene);
      await assertFixCloses(
        "nodeport-out-of-scope/tcp/30080",
        policyFlags({ nodePorts: { scope: SCOPE } }),
        addresses,
        30080,
      );
    });
  }

  it("is closed by firewall-bypass's fix for eth0 alone", async () => {
    await loadScene(testbed, "k134-iptables-input-drop");
    const flags = policyFlags({ nodePorts: { scope: SCOPE } });
    await assertFixCloses("firewall-bypass/nodeport", flags, [...PUBLIC, ...PRIVATE], 30080);
  });

  it("lets nobody in by eth0 in the generated firewall", async () => {
    const { node } = testbed;
    await loadScene(testbed, "k134-nftables-all");
    await node.listen(tcpOn(["::"], 7000).concat(tcpOn(["::"], 7001)));
    const allow = [
      { ports: 7000, scope: SCOPE },
      { ports: 7001, scope: [...SCOPE, "interface:eth0"] },
    ];
    const flags = policyFlags({ allow, nodePorts: { scope: SCOPE } });
    await loadFirewall(node, ...flags);
    await assertAnswers(testbed, [
      ...probes(false, ["outside"], [...PUBLIC, ...PRIVATE], [7000, 30080]),
      ...probes(true, ["peer"], PRIVATE, [7000, 30080]),
      ...probes(true, ["outside", "peer"], [...PUBLIC, ...PRIVATE], [7001]),
    ]);
    const { report } = await node.audit(...flags);
    assert.deepEqual(
      reachFindings(report).filter(({ port }) => [7000, 7001, 30080].includes(port)),
      [],
    );
  });
});
