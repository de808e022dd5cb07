import assert from "node:assert/strict";
import { policyFile } from "../../support/judging.ts";
import { tcpOn } from "../../support/values.ts";
import { tryFix } from "../support/fixes.ts";
import { loadScene } from "../support/scene.ts";
import { createTestbed, LINKS } from "../support/testbed.ts";

const [PUBLIC] = LINKS.outside.node;

/** A firewall that lets everything in, in each dialect, so that the fix is written for it. */
const DIALECTS = {
  iptables: "iptables-nft -A INPUT -p tcp --dport 9 -j DROP",
  "iptables-legacy": "iptables-legacy -A INPUT -p tcp --dport 9 -j DROP",
  nft: "nft 'add table inet own; add chain inet own in { type filter hook input priority 0; }; add rule inet own in tcp dport 9 drop'",
};

describe("the firewall commands in a finding's fix", () => {
  let testbed = null;
  beforeEach(async () => {
    testbed = await createTestbed();
  });
  afterEach(() => testbed.close());

  const finding = async (id, ...flags) => (await testbed.node.findings(id, ...flags))[0];

  async function apply(found, tool, probe) {
    assert.ok(found.steps.find(({ kind }) => kind === "command").text.startsWith(`${tool} `), found.fix);
    await tryFix(found, testbed.node.sh, probe);
  }

  describe("firewall-bypass", () => {
    const cases = [
      { scene: "host-docker-ufw", kind: "docker", tool: "iptables", addresses: [PUBLIC], port: 8080 },
      {
        scene: "k134-iptables-input-drop",
        kind: "nodeport",
        tool: "iptables",
        addresses: LINKS.outside.node,
        port: 30080,
      },
      { scene: "k134-iptables-input-drop", kind: "service", tool: "iptables", addresses: [PUBLIC], port: 8443 },
      {
        scene: "k134-nftables-all",
        firewall: `nft 'add table inet own; add chain inet own in { type filter hook input priority 0; policy drop; }; add rule inet own in iif lo accept; add rule inet own in ct state established accept'`,
        kind: "nodeport",
        tool: "nft",
        addresses: LINKS.outside.node,
        port: 30080,
      },
    ];
    for (const { scene, firewall, kind, tool, addresses, port } of cases) {
      it(`closes ${kind} ports on ${scene}, to others only`, async () => {
        const { node, outside } = testbed;
        await loadScene(testbed, scene);
        if (firewall) await node.sh(firewall);
        const targets = tcpOn(addresses, port);

        await apply(await finding(`firewall-bypass/${kind}`), tool, (seconds) => outside.probe(targets, seconds));

        assert.deepEqual(await node.probe(tcpOn([PUBLIC], port), 10), [true]);
        assert.equal(await finding(`firewall-bypass/${kind}`), undefined);
      });
    }
  });

  describe("loopback-reachable", () => {
    async function shutsOutTheNeighbour(port, tool) {
      const targets = tcpOn(["127.0.0.1"], port);
      const found = await finding("loopback-reachable");
      assert.ok(found.ports.includes(port));

      await apply(found, tool, (seconds) => testbed.outside.probe(targets, seconds));

      assert.deepEqual(await testbed.node.probe(targets, 10), [true]);
      assert.equal(await finding("loopback-reachable"), undefined);
    }

    it("keeps a loopback NodePort to the node", async () => {
      await loadScene(testbed, "k134-iptables-loopback-dual");
      await shutsOutTheNeighbour(30080, "iptables");
    });

    it("keeps a loopback socket to the node under route_localnet", async () => {
      await testbed.node.sh(`sysctl -qw net.ipv4.conf.all.route_localnet=1; ${DIALECTS.nft}`);
      await testbed.node.listen(tcpOn(["127.0.0.1"], 7000));
      await shutsOutTheNeighbour(7000, "nft");
    });
  });

  for (const [tool, firewall] of Object.entries(DIALECTS)) {
    it(`holds a port to its entry's scope and sources, and closes one that has none, with ${tool}`, async () => {
      const { node, outside, peer } = testbed;
      await node.sh(firewall);
      await node.listen([...tcpOn(["::"], 7000), ...tcpOn(["::"], 7001)]);
      const entry =
        "{ ports: 7000, scope: [loopback, 'interface:eth1'], from: [10.77.0.0/25, 10.9.0.0/16, 'fd00:77::/64'] }";
      const flags = ["--policy", policyFile(`version: 1\nallow: ${entry}`)];
      await peer.sh("ip address add 10.77.0.200/24 dev eth0");
      await node.sh(
        "ip neighbour add 10.77.0.200 dev eth1 lladdr $(ip -br neighbour show 10.77.0.2 | awk '{print $3}')",
      );
      const stranger = [{ ...tcpOn(LINKS.peer.node, 7000)[0], source: "10.77.0.200" }];
      const podBridge = "10.244.0.1";
      const fromOutside = tcpOn([...LINKS.outside.node, ...LINKS.peer.node, podBridge], 7000);
      const strays = async (seconds) =>
        (await Promise.all([outside.probe(fromOutside, seconds), peer.probe(stranger, seconds)])).flat();

      const exceeded = await finding("scope-exceeded/tcp/7000", ...flags);
      assert.ok(exceeded.fix.match(/fe80::/g).length < 10, exceeded.fix);
      await apply(exceeded, tool, strays);
      await apply(await finding("wildcard-bind/tcp/7001", ...flags), tool, (seconds) =>
        outside.probe(tcpOn(LINKS.outside.node, 7001), seconds),
      );

      // An address that comes after the fix.
      await node.sh("ip address add 198.51.100.77/24 dev eth0");
      await node.listen(tcpOn(["::"], 7002));
      const later = [7000, 7001, 7002].flatMap((port) => tcpOn(["198.51.100.77"], port));
      assert.deepEqual(await outside.probe(later, 3), [false, false, true]);
      assert.deepEqual(await peer.probe(tcpOn(LINKS.peer.node, 7000), 10), [true, true]);
      const { code, report } = await node.audit(...flags);
      assert.deepEqual(
        [code, report.findings.map(({ severity, port }) => [severity, port])],
        [
          1,
          [
            ["warning", 7002],
            ["info", 7001],
          ],
        ],
      );
    });
  }
});
