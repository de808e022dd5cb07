import assert from "node:assert/strict";
import { join } from "node:path";
import { indirectProbes, wrongClaims } from "../../support/claims.ts";
import { PORTSCOPE, run } from "../../support/processes.ts";
import { SCENES } from "../../support/scenes.ts";
import { scratch } from "../../support/scratch.ts";
import { auditWithoutNft } from "../support/rule-tools.ts";
import { loadScene } from "../support/scene.ts";
import { createTestbed, send } from "../support/testbed.ts";

// The recorded snapshots cover every scene's verdicts. These cover each way of collecting them.
const LIVE = /^host-|k134-iptables-(default|legacy)|k134-nftables-all/;

describe("a rebuilt node", () => {
  let testbed;
  beforeEach(async () => {
    testbed = await createTestbed();
  });
  afterEach(() => testbed.close());

  for (const scene of SCENES.filter((name) => LIVE.test(name))) {
    it(`${scene}: agrees with real packets while nft only fails, with sockets from netlink or /proc, and with its own snapshot`, async () => {
      const { node } = testbed;
      const { truth } = await loadScene(testbed, scene);
      const listRules = () => node.sh("nft --stateless list ruleset 2>/dev/null; cat /proc/net/ip{,6}_tables_names");
      const rulesBefore = await listRules();
      const { report } = await auditWithoutNft(node);
      const { report: withoutNetlink } = await auditWithoutNft(node, "--no-netlink");
      assert.equal(await listRules(), rulesBefore);
      assert.equal(report.complete, true);

      const probes = await send(testbed, [...truth, ...indirectProbes(truth)]);
      assert.deepEqual(wrongClaims(report.ports, probes), []);
      // /proc does not tell IPV6_V6ONLY or a bound device, so it may say more, but never less.
      assert.deepEqual(
        wrongClaims(
          withoutNetlink.ports,
          probes.filter(({ reachable }) => reachable),
        ),
        [],
      );

      const snapshot = join(scratch({ "node.json": await node.output([PORTSCOPE, "snapshot"]) }), "node.json");
      const replayed = JSON.parse((await run([PORTSCOPE, "--audit", "--output=json", "--snapshot", snapshot])).stdout);
      assert.deepEqual([replayed.ports, replayed.findings], [report.ports, report.findings]);
    });
  }
});
