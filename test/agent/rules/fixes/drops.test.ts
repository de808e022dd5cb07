import assert from "node:assert/strict";
import { audit } from "../../../../agent/audit/audit.ts";
import { ruleInput } from "../../../../agent/audit/judge.ts";
import { expose } from "../../../../agent/exposure/expose.ts";
import { BUILT_IN_POLICY } from "../../../../agent/policy/policy.ts";
import { RULES } from "../../../../agent/rules/index.ts";
import { withDrops } from "../../../support/added-tables.ts";
import { sceneFacts } from "../../../support/scenes.ts";

describe("a suggested firewall rule, walked before it is run", () => {
  for (const [scene, name] of [
    ["host-docker-ufw", "firewall-bypass"],
    ["host-docker-ufw", "loopback-reachable"],
    ["host-cni-portmap", "unexpected-port"],
    ["host-firewalld", "wildcard-bind"],
  ]) {
    it(`settles ${name} on ${scene}`, () => {
      const facts = sceneFacts(scene);
      const problems = RULES.find((rule) => rule.name === name).check(ruleInput(facts, expose(facts), BUILT_IN_POLICY));
      const drops = problems.flatMap(({ fix }) => fix.flatMap((step) => step.drops ?? []));
      const raised = (given) =>
        audit(given, BUILT_IN_POLICY).findings.filter(({ rule, severity }) => rule === name && severity !== "info");
      assert.notDeepEqual(raised(facts), []);
      assert.deepEqual(raised(withDrops(facts, drops)), []);
    });
  }
});
