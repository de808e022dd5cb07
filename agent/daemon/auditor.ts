import type { Facts } from "../../collectors/facts.ts";
import { type Analyzer, isSameFacts } from "../audit/analyzer.ts";
import { createSettler } from "../audit/settle.ts";
import type { TransientPort } from "../exposure/transient.ts";
import { expiryStage, type Policy } from "../policy/policy.ts";
import type { GroupedReport } from "../report/model.ts";

interface Input {
  readonly facts: Facts;
  readonly policy: Policy;
  readonly transient: readonly TransientPort[] | undefined;
}

function isSame(a: Input, b: Input): boolean {
  return (
    a.policy === b.policy &&
    a.transient === b.transient &&
    isSameFacts(a.facts, b.facts) &&
    expiryStage(a.policy, a.facts.collectedAt) === expiryStage(b.policy, b.facts.collectedAt)
  );
}

/** Gives a function that audits, or gives nothing when the result would be the last one again. */
export function createAuditor(
  analyzer: Analyzer,
): (facts: Facts, policy: Policy, transient?: Input["transient"]) => GroupedReport | undefined {
  let last: Input | undefined;
  const settle = createSettler(analyzer);

  return (collected, policy, transient) => {
    const input = { facts: settle(collected), policy, transient };
    if (last && isSame(last, input)) return undefined;
    const report = analyzer.audit(input.facts, policy, transient);
    last = input;
    return report;
  };
}
