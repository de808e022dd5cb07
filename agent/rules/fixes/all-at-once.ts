// Past a few findings, one generated table is less work than a rule for each.
import { entryOf } from "../../../lib/memoize.ts";
import type { Finding } from "../../report/model.ts";
import { fixText } from "../../report/steps.ts";
import type { Problem, RuleInput } from "../rule.ts";
import { setting } from "./steps.ts";

const MANY = 5;
const CLOSED_BY_THE_TABLE = ["wildcard-bind", "unexpected-port", "scope-exceeded", "nodeport-out-of-scope"];

const POINTER = setting(
  "Or close all that the policy does not allow at once, with the table that `portscope firewall` prints.",
  [],
  "Run `nft delete table inet portscope_policy`.",
);

/** Another data plane's forwards may never meet netfilter. */
export function isClosedByTheTable(rule: string, { concerns }: Problem, { proxy }: RuleInput): boolean {
  const meetsNetfilter = proxy.firewallCloses === "all";
  return CLOSED_BY_THE_TABLE.includes(rule) && (meetsNetfilter || concerns.every(({ kind }) => kind === "socket"));
}

/** Adds a last step to the findings whose ids are in `closable`, if those are many. */
export function withFirewallPointer(findings: Finding[], closable: ReadonlySet<string>): Finding[] {
  if (closable.size < MANY) return findings;
  const text = fixText([POINTER]);
  // The findings of a stretch of ports share their fix, and go on sharing it.
  const longer = new Map<unknown, Pick<Finding, "fix" | "steps">>();
  return findings.map((finding) => {
    if (!closable.has(finding.id)) return finding;
    const { fix, steps } = entryOf(longer, finding.steps ?? finding, () => ({
      fix: `${finding.fix}\n${text}`,
      steps: [...(finding.steps ?? []), POINTER],
    }));
    return { ...finding, fix, steps };
  });
}
