import assert from "node:assert/strict";
import { audit } from "../../../../agent/audit/audit.ts";
import { ruleInput } from "../../../../agent/audit/judge.ts";
import { expose } from "../../../../agent/exposure/expose.ts";
import { BUILT_IN_POLICY } from "../../../../agent/policy/policy.ts";
import { scriptFor } from "../../../../agent/rules/fixes/dialects.ts";
import { tablesOf } from "../../../../agent/rules/fixes/drops.ts";
import { RULES } from "../../../../agent/rules/index.ts";
import { tableData } from "../../../../agent/what-if/nft.ts";
import { parseRuleset } from "../../../../lib/ruleset/parse.ts";
import { withDrops } from "../../../support/added-tables.ts";
import { exposedPort, judged, PUBLIC6 } from "../../../support/judging.ts";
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

describe("a suggested nft rule", () => {
  const to = {
    protocol: "tcp",
    ports: [
      [80, 80],
      [8000, 8010],
    ],
  };
  for (const drop of [
    { point: "input", family: 4, to },
    { point: "raw", family: 4, destinations: ["127.0.0.0/8"] },
    { point: "before_nat", family: 6, to, arrival: "eth1", sparedDestinations: [] },
    { point: "before_nat", family: 4, to, sparedDestinations: ["10.0.0.1", "10.0.0.2"], sparedSources: ["11.0.0.0/8"] },
    { point: "before_nat", family: 4, to, sparedDestinations: [], uplink: "eth0" },
  ]) {
    it(`is walked with every match that is printed: ${JSON.stringify(drop)}`, () => {
      const words = (text) => text.replace(/\b(meta|==) |[ "]|==/g, "");
      const table = { ...tableData(tablesOf([drop])[0]), dialect: "nftables" };
      const [chain] = parseRuleset({ tables: [table], ipsets: [] }).tables[0].chains.values();
      const printed = scriptFor([drop], { firewall: "nftables" }).lines.at(-1);
      assert.equal(words(printed.match(/(?:priority -\d+;|uplink0) (.* drop)/)[1]), words(chain.rules[0].text));
      if (drop.to) assert.match(chain.rules[0].text, drop.uplink ? /tcp flags/ : /ct state/);
    });
  }

  it("names an approved socket of the other family, which it closes too", async () => {
    const ports = [
      exposedPort(8000, { unit: "a.service" }),
      exposedPort(8000, { unit: "b.service" }, { bind: PUBLIC6 }),
    ];
    const { findings } = await judged(ports, { policy: "allow: { ports: 8000, owner: { unit: b.service } }" });
    assert.match(findings[0].fix.replace(/\s+/g, " "), /also closes tcp\/8000 of b.* nft /);
  });
});
