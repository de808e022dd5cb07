import assert from "node:assert/strict";
import fc from "fast-check";
import { audit } from "../../../agent/audit/audit.ts";
import { loadPolicy } from "../../../agent/audit/load-policy.ts";
import { planFirewall } from "../../../agent/firewall/firewall.ts";
import { tableOf } from "../../../agent/firewall/table.ts";
import { withTables } from "../../support/added-tables.ts";
import { policiesFor, reachFindings } from "../../support/firewall.ts";
import { policyFile } from "../../support/judging.ts";
import { stringify } from "../../support/yaml.ts";

export const policyOf = (policy) => loadPolicy({ file: policyFile(stringify({ version: 1, ...policy })) });
export const plan = async (facts, policy = {}, makeTable = undefined) =>
  planFirewall(facts, await policyOf(policy), makeTable);
export const numbers = (effects) => [...new Set(effects.map(({ port }) => port))];

/** The plan, with the audit of the node once the table is loaded. */
export async function loaded(facts, written) {
  const policy = await policyOf(written);
  let after = null;
  const firewall = planFirewall(facts, policy, (...args) => {
    const table = tableOf(...args);
    after = withTables(facts, [table]);
    return table;
  });
  return { ...firewall, after, before: audit(facts, policy), report: audit(after, policy) };
}

/** Each table leaves what the audit approved, foresees what the next one finds, and is made again to the same bytes. */
export async function assertRandomPoliciesHold(facts, seed, numRuns) {
  const { ports } = audit(facts, await loadPolicy({}));
  for (const policy of fc.sample(policiesFor(ports), { numRuns, seed, unbiased: true })) {
    const { before, report, after, rules, remains } = await loaded(facts, policy);
    const context = `${stringify(policy)}\n${rules}`;
    const blamed = before.findings.flatMap(({ port, ports = [port] }) => ports);
    const reachOf = ({ ports }) =>
      ports.filter(({ approval, port }) => approval && !blamed.includes(port)).map(({ port, reach }) => [port, reach]);
    assert.deepEqual(reachOf(report), reachOf(before), context);
    const found = reachFindings(report).flatMap(({ port, ports = [port] }) => ports);
    assert.deepEqual(
      found.filter((port) => !numbers(remains).includes(port)),
      [],
      context,
    );
    assert.equal((await plan(after, policy)).rules, rules);
  }
}
