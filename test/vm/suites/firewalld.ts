import assert from "node:assert/strict";
import { tryFix } from "../../lab/support/fixes.ts";
import { tcpOn } from "../../support/values.ts";
import { assertNeighboursAgree, auditGuest, listenAsUnit } from "../support/engines.ts";
import { LINKS } from "../support/guest.ts";
import { assertComplete } from "../support/report.ts";

export function itFixesUnderFirewalld(machine) {
  const CASES = {
    "wildcard-bind/tcp/7000/shop.service": tcpOn(LINKS.eth0.guest, 7000),
    "scope-exceeded/tcp/7001/shop.service": tcpOn(LINKS.eth0.guest, 7001),
  };
  let report = null;
  before(async () => {
    await listenAsUnit(machine, "shop", [7000, 7001, 7002]);
    await machine.guest.write("/root/policy.yaml", "version: 1\nallow: { ports: 7001, scope: [loopback, private] }");
    await machine.guest.sh(
      "firewall-offline-cmd --add-port 7000-7001/tcp; systemctl start firewalld; firewall-cmd --state",
    );
    report = await auditGuest(machine, "--policy /root/policy.yaml");
  });
  after(() => machine.guest.sh("systemctl stop firewalld shop; nft flush ruleset"));

  it("agrees with real packets", async () => {
    assertComplete(report);
    await assertNeighboursAgree(machine, report, [7000, 7001, 7002]);
  });

  for (const [id, targets] of Object.entries(CASES)) {
    it(`closes the port with the fix of ${id}, and opens it with the undo`, async () => {
      const probe = (seconds) => machine.neighbours.eth0.probe(targets, seconds);
      await tryFix(
        report.findings.find((finding) => finding.id === id),
        machine.guest.sh,
        probe,
      );
    });
  }

  it("still answers where the policy allows it", async () => {
    assert.deepEqual(await machine.neighbours.eth1.probe(tcpOn(LINKS.eth1.guest, 7001), 10), [true, true]);
  });
}
