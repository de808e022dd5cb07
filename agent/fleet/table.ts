// The fleet on a terminal.
import { groupBy } from "../../lib/group.ts";
import { counted, formatNumber, type Paint, paragraph, sections } from "../../lib/text.ts";
import { type Cell, columns } from "../output/columns.ts";
import { CHANGE_MARKS } from "../output/diff.ts";
import { findingTitle } from "../output/severity.ts";
import type { Fleet } from "./fleet.ts";
import { describeFleetChange } from "./history.ts";
import { MARKS, type Matrix, markOf, matrixOf, termsOf } from "./matrix.ts";
import {
  absences,
  coverageText,
  fewNodesText,
  nodesText,
  noticesOf,
  outcomeText,
  timeText,
  whyUnlisted,
} from "./notices.ts";
import type { PortFilter } from "./ports.ts";

const MOST_COLUMNS = 8;

function onNodes(nodes: readonly string[]): string[] {
  return paragraph(nodesText(nodes), "  ");
}

function page(fleet: Fleet, blocks: readonly (readonly string[])[], paint: Paint): string {
  const notices = noticesOf(fleet).map(({ title, lines }) => [
    ...paragraph(title).map((line) => paint("yellow", line)),
    ...lines.flatMap((line) => paragraph(line, "  ")),
  ]);
  const sum = `${paint(fleet.complete ? "green" : "yellow", coverageText(fleet))}; ${outcomeText(fleet)}.`;
  return sections([...blocks, ...notices, [...(fleet.collected ? [timeText(fleet)] : []), sum]]);
}

export function findingsTable(fleet: Fleet, paint: Paint): string {
  const unlisted = groupBy(
    fleet.unlisted,
    ({ rule, severity, certain, withheld }) => `${rule} ${severity} ${certain} ${withheld}`,
  );
  const blocks = [
    fleet.findings.flatMap((finding) => [findingTitle(finding, finding.id, paint), ...onNodes(finding.nodes)]),
    [...unlisted.values()].flatMap((group) => [
      findingTitle(group[0], `more of ${group[0].rule}, ${whyUnlisted(group[0])}`, paint),
      ...onNodes(group.map(({ node, count }) => `${node} (${formatNumber(count)})`)),
    ]),
  ];
  return page(fleet, blocks, paint);
}

export function historyTable(fleet: Fleet, paint: Paint): string {
  const { changes = [], since, complete } = fleet;
  const lines = changes.flatMap((change) => {
    const [mark, style] = CHANGE_MARKS[change.change];
    return [
      ...paragraph(describeFleetChange(change), `${mark} `).map((line) => paint(style, line)),
      ...onNodes(change.nodes),
    ];
  });
  const total = changes.length > 0 ? counted(changes.length, "change") : complete ? "No change" : "No change was seen";
  return page(fleet, [lines, [`${total} since ${since}.`]], paint);
}

function grid(matrix: Matrix, paint: Paint): string[] {
  const widths = matrix.columns.map(({ letter, nodes }) =>
    letter === "rest" ? Math.max(4, String(nodes.length).length) : 1,
  );
  const aligned = (marks: readonly string[]): string =>
    marks.map((mark, index) => mark.padEnd(widths[index] ?? 1)).join(" ");
  const layout = [
    { title: "PORT", maxWidth: 17 },
    { title: "KIND" },
    { title: "OWNER", maxWidth: 24 },
    { title: "EXPOSURE" },
    { title: aligned(matrix.columns.map(({ letter }) => letter)) },
    { title: "APPROVAL" },
  ];
  const rows = matrix.rows.map((row): Cell[] => {
    const { owner, reason, approver, expires } = termsOf(row);
    const style = row.expected ? undefined : "red";
    const terms = [reason, approver && `by ${approver}`, expires && `until ${expires}`].filter(Boolean).join(", ");
    return [
      { text: row.name, style },
      { text: row.kind },
      { text: owner },
      { text: row.exposure },
      { text: aligned(matrix.columns.map((column, index) => markOf(row.counts[index] ?? 0, column))), style },
      { text: row.expected ? terms : `UNEXPECTED${row.approval ? `; its entry: ${terms}` : ""}`, style },
    ];
  });
  return columns(layout, rows, paint);
}

export function matrixTable(fleet: Fleet, filters: readonly PortFilter[] | undefined, paint: Paint): string {
  const matrix = matrixOf(fleet, MOST_COLUMNS);
  if (matrix.rows.length === 0)
    return page(fleet, [filters ? absences(fleet, filters) : ["No open port was seen."]], paint);
  const legend = matrix.columns.flatMap(({ letter, nodes, isOdd, note }, index) => {
    const lead = letter.padEnd(5);
    // Whoever asks for a port wants every node that has it.
    const isAskedFor = filters !== undefined && matrix.rows.some(({ counts }) => counts[index]);
    const members = isAskedFor ? nodesText(nodes, nodes.length) : isOdd ? nodesText(nodes) : fewNodesText(nodes);
    const remark = [isOdd && "ODD", note].filter(Boolean).join(": ");
    const lines = [...paragraph(members, lead), ...(remark ? paragraph(remark, "     ") : [])];
    return lines.map((line) => paint(isOdd ? "yellow" : undefined, line));
  });
  const key = paint("dim", `${MARKS.all} open   ${MARKS.none} not open   ${MARKS.unseen} not seen`);
  return page(fleet, [legend, [...grid(matrix, paint), key], absences(fleet, filters)], paint);
}
