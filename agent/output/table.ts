import { counted, type Paint, painter, paragraph, sections } from "../../lib/text.ts";
import { BUILT_IN_POLICY } from "../policy/policy.ts";
import { containersSummary } from "../report/containers.ts";
import { blindSpots, findingsSummary, nodePortsText, worstFirst } from "../report/describe.ts";
import type { Report, Severity } from "../report/model.ts";
import { SEVERITY_STYLES } from "./severity.ts";
import { advice, findingSections } from "./table-findings.ts";
import { portTable, type ShutBy } from "./table-ports.ts";

export interface TableOptions {
  /** Without the fixes. */
  readonly brief?: boolean | undefined;
  readonly shutBy?: ShutBy | undefined;
}

export function renderTable(report: Report, colour: boolean, { brief = false, shutBy }: TableOptions = {}): string {
  const paint = painter(colour);
  return sections([
    heading(report, paint),
    ...findingSections(report.findings, brief, paint),
    portSection(report, paint, shutBy),
    blindSection(report, paint),
    [conclusion(report, paint), ...nextStep(report)],
  ]);
}

function heading({ node, collectedAt }: Report, paint: Paint): string[] {
  const about = `${node.os}, Linux ${node.kernel}, SELinux ${node.selinux}`;
  return [
    ...paragraph(`Ports of ${node.name} at ${collectedAt}`).map((line) => paint("bold", line)),
    ...paragraph(about).map((line) => paint("dim", line)),
  ];
}

function portSection(report: Report, paint: Paint, shutBy: ShutBy | undefined): string[] {
  const nodePorts = nodePortsText(report.nodePorts);
  const table = report.ports.length === 0 ? ["No open port was seen."] : portTable(report, paint, shutBy);
  const inside = report.containers?.length ? `${containersSummary(report.containers)}: see --output html.` : undefined;
  const notes = [nodePorts, inside].flatMap((note) => (note === undefined ? [] : paragraph(note)));
  return notes.length === 0 ? table : [...table, "", ...notes];
}

function blindSection(report: Report, paint: Paint): string[] {
  const spots = blindSpots(report);
  if (spots.length === 0) return [];
  return [
    paint("bold", "NOT SEEN"),
    ...spots.flatMap(({ subject, detail, deliberate }) => [
      ...paragraph(subject, "  ").map((line) => paint(deliberate ? undefined : "yellow", line)),
      ...advice(detail, "    ", paint),
    ]),
  ];
}

function conclusion({ ports, findings, complete }: Report, paint: Paint): string {
  const worst: Severity | undefined = worstFirst(findings)[0]?.severity;
  const style = worst !== undefined ? SEVERITY_STYLES[worst] : complete ? "green" : undefined;
  const sight = complete ? "The audit is complete." : paint("yellow", "The audit is INCOMPLETE.");
  return `${counted(ports.length, "port")}; ${paint(style, findingsSummary(findings))}. ${sight}`;
}

function nextStep({ policy, findings }: Report): string[] {
  if (policy === undefined) return [];
  if (policy.hash.startsWith(BUILT_IN_POLICY.hash)) {
    return ["Next: name your policy with --policy. If you have none, `portscope learn` prints a draft."];
  }
  const [worst] = worstFirst(findings);
  return worst === undefined || worst.severity === "info"
    ? []
    : ["Next: `portscope explain ID`, with the same flags, tells one finding's whole story."];
}
