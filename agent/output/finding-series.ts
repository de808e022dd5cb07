// Which findings get a series when the cap leaves no room for all. An alert rests on its finding's series, and would
// resolve if a newer finding took its place.
import { groupBy } from "../../lib/group.ts";
import { printable } from "../../lib/text.ts";
import { ownerName, worstFirst } from "../report/describe.ts";
import type { Finding } from "../report/model.ts";

/** One of each group, then a second of each, and so on. */
function inTurns(findings: readonly Finding[], groupOf: (finding: Finding) => string): Finding[] {
  return [...groupBy(findings, groupOf).values()]
    .flatMap((group) => group.map((finding, turn) => ({ finding, turn })))
    .sort((a, b) => a.turn - b.turn)
    .map(({ finding }) => finding);
}

/** Worst first. Rules take turns, and so do a rule's owners, so that a flood from one leaves room for the others. */
function byUrgency(findings: readonly Finding[]): Finding[] {
  const kindOf = ({ rule, severity, certain }: Finding): string => `${rule} ${severity} ${certain}`;
  const byOwner = inTurns(findings, (finding) => `${kindOf(finding)} ${ownerName(finding.owner ?? {})}`);
  return worstFirst(inTurns(byOwner, kindOf));
}

/** `exported` has the `id` labels of the last page. Only an `info` finding, which raises no alert, gives up its series. */
export function findingsWithSeries(
  findings: readonly Finding[],
  exported: ReadonlySet<string>,
  most: number,
): Finding[] {
  const urgent = byUrgency(findings);
  if (urgent.length <= most) return urgent;
  const claimOf = ({ id, severity }: Finding): number =>
    (severity === "info" ? 0 : 2) + Number(exported.has(printable(id)));
  return urgent
    .map((finding) => ({ finding, claim: claimOf(finding) }))
    .sort((a, b) => b.claim - a.claim)
    .slice(0, most)
    .map(({ finding }) => finding);
}
