import assert from "node:assert/strict";
import { join } from "node:path";
import { createAnalyzer } from "../../../agent/audit/analyzer.ts";
import { loadPolicy } from "../../../agent/audit/load-policy.ts";
import { readSnapshot } from "../../../agent/audit/snapshot.ts";
import { createAuditor } from "../../../agent/daemon/auditor.ts";
import { PROJECT } from "../../support/processes.ts";
import { scratch } from "../../support/scratch.ts";

const POLICY = 'version: 1\nallow: [{ ports: 8080, expires: "2090-01-01T12:00:00Z" }]';

describe("the agent's auditor", () => {
  let facts;
  let policy;
  before(async () => {
    facts = await readSnapshot(`${PROJECT}test/fixtures/snapshot-v1.json`);
    policy = await loadPolicy({ file: join(scratch({ "policy.yaml": POLICY }), "policy.yaml") });
  });

  async function auditsAgain(changes, nextPolicy = policy) {
    const auditIfChanged = createAuditor(createAnalyzer());
    assert.equal((await auditIfChanged(facts, policy)).ports.length, 5);
    return (await auditIfChanged({ ...facts, ...changes }, nextPolicy)) !== undefined;
  }

  it("skips a scan in which only the time has moved", async () => {
    const copies = structuredClone({ node: facts.node, collectors: facts.collectors });
    assert.equal(await auditsAgain({ ...copies, collectedAt: "2089-12-18T11:00:00Z" }), false);
    assert.equal(await auditsAgain({ ...copies, collectedAt: "2089-12-18T13:00:00Z" }), true, "14 days are left");
  });

  it("audits when any part of the facts is new or gone", async () => {
    for (const part of ["sockets", "owners", "selinux", "network", "netfilter"]) {
      assert.equal(await auditsAgain({ [part]: { ...facts[part] } }), true, part);
      assert.equal(await auditsAgain({ [part]: undefined }), true, part);
    }
    assert.equal(await auditsAgain({ ipvs: { services: [] } }), true);
    assert.equal(await auditsAgain({ kubernetes: { services: [] } }), true);
  });

  it("audits when a collector's status or the policy changes, or an approval expires", async () => {
    assert.equal(
      await auditsAgain({ collectors: facts.collectors.map((one) => ({ ...one, status: "partial" })) }),
      true,
    );
    assert.equal(await auditsAgain({}, { ...policy }), true);
    assert.equal(await auditsAgain({ collectedAt: "2090-01-01T13:00:00Z" }), true);
  });
});
