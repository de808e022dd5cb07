// Small nodes whose rules are easy to misread, audited by the real command and tried with real packets.
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { claimFor, wrongClaims } from "../../support/claims.ts";
import { PROJECT } from "../../support/processes.ts";
import { auditWithoutNft } from "../support/rule-tools.ts";
import { loadScene } from "../support/scene.ts";
import { createTestbed, LINKS, send } from "../support/testbed.ts";

const FOLDER = `${PROJECT}test/fixtures/faults`;
const faultPath = (name, file) => `${FOLDER}/${name}/${file}`;
const [PUBLIC] = LINKS.outside.node;

describe("rules that are easy to misread", () => {
  let testbed;
  beforeEach(async () => {
    testbed = await createTestbed();
  });
  afterEach(() => testbed.close());

  async function holdAgainstPackets(targets) {
    const [{ report }, probes] = await Promise.all([auditWithoutNft(testbed.node), send(testbed, targets)]);
    assert.deepEqual([wrongClaims(report.ports, probes), report.complete], [[], true]);
    return probes.map(({ reachable }) => reachable);
  }

  for (const name of readdirSync(FOLDER)) {
    it(`${name}: every probe is called right`, async () => {
      const { truth } = await loadScene(testbed, name, faultPath);
      assert.ok((await holdAgainstPackets(truth)).includes(true));
    });
  }

  it("physdev sees a bridge's port only while br_netfilter is on", async () => {
    const { node } = testbed;
    const { truth } = await loadScene(testbed, "bridge-port", faultPath);
    await node.sh("ip link del uplink0; iptables-nft -A INPUT -p tcp --dport 22 -m physdev --physdev-in veth1 -j DROP");
    await node.sh("sysctl -qw net.bridge.bridge-nf-call-iptables=1");
    assert.deepEqual(await holdAgainstPackets(truth), [false, true]);
    await node.sh("sysctl -qw net.bridge.bridge-nf-call-iptables=0");
    assert.deepEqual(await holdAgainstPackets(truth), [true, true]);
  });

  const nat = (rule) => `nft 'table ip t { chain pre { type nat hook prerouting priority -100; ${rule}; }; }'`;
  const HIDDEN_FORWARDS = {
    "a match":
      'iptables-nft -t nat -A PREROUTING -p tcp -m u32 --u32 "0>>22&0x3C@0&0xFFFF=9000" -j DNAT --to 10.244.0.2:8080',
    "a map's key": nat("meta l4proto tcp dnat to @nh,176,16 map { 9000 : 10.244.0.2 } : 8080"),
    "a statement in an inline chain": nat(
      "jump { meta l4proto tcp dnat to @nh,176,16 map { 9000 : 10.244.0.2 } : 8080; }",
    ),
  };
  for (const [what, rules] of Object.entries(HIDDEN_FORWARDS)) {
    it(`a NAT rule with ${what} that is not understood makes the audit incomplete, with no socket in sight`, async () => {
      const { node, outside } = testbed;
      await node.sh(rules);
      assert.equal(await outside.reaches(PUBLIC, 9000), true);
      const { code, report } = await node.audit();
      const said = claimFor(report.ports, { protocol: "tcp", address: PUBLIC, port: 9000, from: "outside" });
      assert.deepEqual([report.complete, code === 0, said], [false, false, "unknown"]);
      assert.match(report.gaps.map(({ reason }) => reason).join(), /a NAT rule in ip \w+ \w+ is not understood/);
    });
  }
});
