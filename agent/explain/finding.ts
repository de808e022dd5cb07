import type { Facts } from "../../collectors/facts.ts";
import { PROTOCOLS } from "../../lib/ip/protocol.ts";
import { listed, type Paint, paragraph, sections } from "../../lib/text.ts";
import type { ExposedNode } from "../exposure/types.ts";
import type { Finding, Report } from "../report/model.ts";
import { explainPort, findingLines, type PortQuery } from "./page.ts";

function portIn(id: string): PortQuery | undefined {
  const [, name, port = ""] = id.split("/");
  const protocol = PROTOCOLS.find((candidate) => candidate === name);
  return protocol && /^\d+$/.test(port) ? { protocol, port: Number(port) } : undefined;
}

function absence(id: string, { node, complete, findings }: Report): string[] {
  const kin = findings.filter(({ rule }) => rule === id.split("/")[0]).map((finding) => finding.id);
  return paragraph(
    `${node.name} has no finding ${id}${complete ? "" : " in what could be seen"}. It may be mended, or on another node, or raised under another --policy.` +
      (kin.length === 0 ? "" : ` That rule has: ${listed(kin, 5)}.`),
  );
}

function pointer({ ports = [] }: Finding): string[] {
  return ports.length === 0
    ? []
    : paragraph(`\`portscope explain PORT\` tells the story of each of its ports: ${listed(ports.map(String), 20)}.`);
}

/** The finding with this id, as an alert gives it, and then its port's explanation, even if the finding has gone. */
export function explainFinding(facts: Facts, node: ExposedNode, report: Report, id: string, paint: Paint): string {
  const finding = report.findings.find((candidate) => candidate.id === id);
  const query = finding?.port === undefined ? portIn(id) : { protocol: finding.protocol, port: finding.port };
  const head = sections(finding ? [findingLines(finding, paint), pointer(finding)] : [absence(id, report)]);
  const others = report.findings.filter((other) => other !== finding);
  return query ? `${head}\n${explainPort(facts, node, { ...report, findings: others }, query, paint)}` : head;
}
