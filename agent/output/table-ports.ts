import type { Finding, Port, Reach, Report } from "../model.ts";
import { type Cell, type Column, columns } from "./columns.ts";
import { findingsByPort, ownerName, portName, portRuns, sourcesText } from "./describe.ts";
import { groupBy } from "./group.ts";
import { counted, formatNumber, listed, type Paint, SEVERITY_STYLES } from "./text.ts";

const LAYOUT: readonly Column[] = [
  { title: "PORT", maxWidth: 17 },
  { title: "KIND" },
  { title: "OWNER", maxWidth: 28 },
  { title: "EXPOSURE" },
  { title: "STATUS" },
  { title: "ANSWERS ON" },
];

/** More ports than this that differ only in number and Service share one row. */
const ROWS_ALIKE = 25;
const ADDRESSES_SHOWN = 4;

interface Row {
  readonly port: Port;
  readonly status: Cell;
  readonly answers: string;
}

export function portTable({ ports, findings }: Report, paint: Paint): string[] {
  const findingsOf = findingsByPort(findings);
  const rows = ports.map((port): Row => ({ port, status: statusOf(port, findingsOf(port)), answers: answersOf(port) }));
  const crowds = [...groupBy(rows, likeness).values()].filter((group) => group.length > ROWS_ALIKE);
  const crowdOf = new Map(crowds.flatMap((crowd) => crowd.map((row) => [row, crowd] as const)));
  const cells = rows.flatMap((row) => {
    const crowd = crowdOf.get(row);
    if (crowd === undefined) return [cellsOf(row, portName(row.port), ownerName(row.port.owner))];
    return crowd[0] === row ? [crowdCells(crowd)] : [];
  });
  const note = `${formatNumber(crowdOf.size)} ports share rows; \`--output csv\` has a row for each.`;
  return [...columns(LAYOUT, cells, paint), ...(crowds.length === 0 ? [] : [paint("dim", note)])];
}

function likeness({ port, status, answers }: Row): string {
  // Another program is never hidden in a crowd.
  const program = port.kind === "socket" ? ownerName(port.owner) : "";
  return [port.protocol, port.kind, port.exposure, status.text, answers, program].join("\n");
}

function crowdCells(crowd: readonly [Row, ...Row[]]): Cell[] {
  const runs = portRuns(crowd.map(({ port }) => port));
  const owners = [...new Set(crowd.map(({ port }) => ownerName(port.owner)))];
  const owner = owners.length === 1 ? owners[0] : counted(owners.length, "owner");
  return cellsOf(crowd[0], listed(runs, 3), `${owner}, ${counted(crowd.length, "port")}`);
}

function cellsOf({ port, status, answers }: Row, name: string, owner: string): Cell[] {
  const isQuiet = port.expected && (port.exposure === "none" || port.exposure === "loopback");
  const style = isQuiet ? "dim" : undefined;
  return [
    { text: name, style: port.expected ? style : "bold" },
    { text: port.kind, style },
    { text: owner, style },
    { text: port.exposure, style },
    status,
    { text: answers, style },
  ];
}

function statusOf(port: Port, [worst]: readonly Finding[]): Cell {
  if (port.expected)
    return worst?.severity === "info" ? { text: "info", style: "cyan" } : { text: "ok", style: "green" };
  return { text: worst?.severity ?? "finding", style: SEVERITY_STYLES[worst?.severity ?? "warning"] };
}

function conditionOf(reach: Reach): string {
  if (reach.verdict === "restricted") return ` ${sourcesText(reach, 3)}`;
  return reach.verdict === "unknown" ? " (unknown)" : "";
}

function answersOf(port: Port): string {
  const answering = port.reach.filter(({ verdict }) => verdict !== "blocked");
  const parts = [...groupBy(answering, conditionOf)].map(([condition, group]) => {
    if (port.wildcard && group.length === port.reach.length) return `every address${condition}`;
    return listed([...new Set(group.map(({ address }) => address))], ADDRESSES_SHOWN) + condition;
  });
  return parts.length === 0 ? "nothing" : parts.join("; ");
}
