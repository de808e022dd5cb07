// What every view of the fleet also prints: the nodes that were not seen, those whose policy differs, and the totals.
import { groupBy } from "../../lib/group.ts";
import { counted, formatNumber, listed } from "../../lib/text.ts";
import { findingsSummary } from "../report/describe.ts";
import { type Fleet, type NodeGap, oddPolicies, type Unlisted } from "./fleet.ts";
import { filterName, isAskedFor, type PortFilter } from "./ports.ts";

const NODES_SHOWN = 12;
const ROOM_FOR_NAMES = 72;

export interface Notice {
  readonly title: string;
  readonly lines: readonly string[];
}

export function nodesText(nodes: readonly string[], limit = NODES_SHOWN): string {
  return `${counted(nodes.length, "node")}: ${listed(nodes, limit)}`;
}

/** As many names as fit a line, since a cloud's are long. */
export function fewNodesText(nodes: readonly string[]): string {
  const longest = nodes.reduce((most, { length }) => Math.max(most, length), 0);
  return nodesText(nodes, Math.max(1, Math.floor(ROOM_FOR_NAMES / (longest + 2))));
}

/** Every node is named, however many there are. */
function gapNotices(title: string, gaps: readonly NodeGap[]): Notice[] {
  return [...groupBy(gaps, ({ reason }) => reason)].map(([reason, group]) => ({
    title: `${title}: ${reason}`,
    lines: [group.map(({ node }) => node).join(", ")],
  }));
}

function policyNotices(fleet: Fleet): Notice[] {
  const odd = oddPolicies(fleet);
  const usual = fleet.policies.find((policy) => !odd.includes(policy));
  const against = usual ? `, where ${formatNumber(usual.nodes.length)} nodes have ${usual.hash}` : "";
  return odd.map(({ hash, nodes }) => ({ title: `POLICY DIFFERS: ${hash}${against}`, lines: [nodesText(nodes)] }));
}

export function noticesOf(fleet: Fleet): Notice[] {
  const { missing, blind, capped = [], uncompared = [], unused = [], warnings } = fleet;
  const cappedGaps = capped.map((node) => ({ node, reason: "--metrics.max-series hides some of the ports" }));
  const unusedTitle = `UNUSED: entries that no port matches${fleet.complete ? "" : ", in what was seen"}`;
  const unusedLines = unused.map(({ source, reason }) => (reason ? `${source}: ${reason}` : source));
  return [
    ...(unused.length > 0 ? [{ title: unusedTitle, lines: unusedLines }] : []),
    ...policyNotices(fleet),
    ...gapNotices("MISSING", missing),
    ...gapNotices("BLIND", blind),
    ...gapNotices("CAPPED", cappedGaps),
    ...gapNotices("NOT COMPARED", uncompared),
    ...(warnings.length > 0 ? [{ title: "PARTIAL", lines: warnings }] : []),
  ];
}

/** "Nowhere" is said only when every node was seen in full. */
export function absences({ ports = [], complete }: Fleet, filters: readonly PortFilter[] = []): string[] {
  const verdict = complete ? "is open on no node" : "was not seen, but may be open on what could not be seen";
  return filters
    .filter((filter) => !ports.some((port) => isAskedFor(port, [filter])))
    .map((filter) => `${filterName(filter).replace(/^port/, "Port")} ${verdict}.`);
}

export function whyUnlisted({ withheld }: Unlisted): string {
  return withheld ? "withheld from a scrape without the token" : "left out by --metrics.max-series";
}

export function coverageText({ covered, expected }: Fleet): string {
  return `${formatNumber(covered.length)} of ${counted(expected, "node")} covered`;
}

export function outcomeText({ findings, unlisted, complete }: Fleet): string {
  if (findings.length > 0) return findingsSummary(findings);
  if (unlisted.length > 0) return "no finding is listed";
  return complete ? "no findings" : "no findings there, and the rest is UNKNOWN";
}

/** When the data is from: files may be of any age. */
export function timeText({ collected, queriedAt }: Fleet): string {
  if (collected === undefined) return `As Prometheus had it at ${queriedAt}.`;
  return `Collected ${collected.from === collected.to ? `at ${collected.to}` : `from ${collected.from} to ${collected.to}`}.`;
}
