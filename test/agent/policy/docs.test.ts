import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { loadPolicy } from "../../../agent/audit/load-policy.ts";
import { PROFILE_NAMES } from "../../../agent/policy/profiles/select.ts";
import { RULE_NAMES, RULES } from "../../../agent/rules/index.ts";
import { policyFile } from "../../support/judging.ts";
import { PROJECT } from "../../support/processes.ts";

const page = (name) => readFileSync(`${PROJECT}docs/${name}.md`, "utf8");

describe("the manual", () => {
  it("gives every rule that runs a section, its default severity and its summary", () => {
    const rows = [...page("rules").matchAll(/^\| \[`([\w-]+)`\]\S+ +\| (\w+) \| (.*) \|$/gm)];
    assert.deepEqual(
      rows.map((row) => row.slice(1)).sort(),
      RULES.map(({ name, severity, summary }) => [name, severity, summary]).sort(),
    );
    assert.deepEqual(
      page("rules")
        .match(/(?<=^### ).*/gm)
        .sort(),
      RULE_NAMES.toSorted(),
    );
  });

  it("lists every profile, and shows a policy that loads", async () => {
    for (const name of PROFILE_NAMES) assert.ok(page("policy").includes(`\n| \`${name}\` `), name);
    const [, example] = /```yaml\n(version: .*?)```/s.exec(page("policy"));
    assert.equal((await loadPolicy({ file: policyFile(example) })).allow.length, 1);
  });
});
