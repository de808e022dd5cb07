// From groups to each port and finding by itself, for whatever lists or compares them.
import { groupBy } from "../../lib/group.ts";
import { PROTOCOLS } from "../../lib/ip/protocol.ts";
import { entryOf } from "../../lib/memoize.ts";
import { portName } from "./describe.ts";
import type { Finding, FindingGroup, GroupedReport, Port, PortGroup, Report } from "./model.ts";
import { PORT_KINDS } from "./model.ts";
import { fixText } from "./steps.ts";

/** `rule[/protocol/port][/subject]` */
export function findingId(rule: string, protocol?: string, port?: number | string, subject?: string): string {
  return `${rule}${protocol ? `/${protocol}/${port}` : ""}${subject ? `/${subject}` : ""}`;
}

/** The order of ports. Of those with one number, a socket is first. */
export function byNumber(a: Omit<Port, "expected">, b: Omit<Port, "expected">): number {
  const byProtocol = PROTOCOLS.indexOf(a.protocol) - PROTOCOLS.indexOf(b.protocol);
  return byProtocol || a.port - b.port || PORT_KINDS.indexOf(a.kind) - PORT_KINDS.indexOf(b.kind);
}

export function byPortAndId(a: FindingGroup, b: FindingGroup): number {
  return (a.port ?? 0) - (b.port ?? 0) || (a.id < b.id ? -1 : 1);
}

/** The id that a finding has on one port of its group. */
export function idAt({ id, rule, protocol, group }: FindingGroup, port: number | string): string {
  return group ? findingId(rule, protocol, port, group.subject) : id;
}

export function listFindings(findings: readonly FindingGroup[]): Finding[] {
  const fixes = new Map<Finding["steps"], string>();
  const list = (whole: FindingGroup): Finding | Finding[] => {
    const { group, steps, ...rest } = whole;
    const first = { ...rest, fix: entryOf(fixes, steps, () => fixText(steps)), steps };
    if (group === undefined) return first;
    const { protocol = "tcp" } = whole;
    const { numbers, width, message } = group;
    return numbers.map((port) => ({
      ...first,
      id: idAt(whole, port),
      port,
      message: message[0] + portName({ protocol, port, portEnd: width && port + width }) + message[1],
    }));
  };
  if (!findings.some(({ group }) => group)) return findings.flatMap(list);
  const kinds = groupBy(findings, ({ severity, certain, rule }) => `${severity} ${certain} ${rule}`);
  return [...kinds.values()].flatMap((alike) => alike.flatMap(list).sort(byPortAndId));
}

function listPorts({ ports, findings }: GroupedReport): readonly Port[] {
  if (!ports.some(({ numbers }) => numbers)) return ports;
  const byId = new Map(findings.map((finding) => [finding.id, finding]));
  const list = ({ numbers, ...first }: PortGroup): Port | Port[] => {
    const own = first.findings?.flatMap((id) => byId.get(id) ?? []);
    const at = (port: number): Port => {
      const one = { ...first, port };
      if (first.portEnd !== undefined) one.portEnd = first.portEnd - first.port + port;
      if (own !== undefined) one.findings = own.map((finding) => idAt(finding, port));
      return one;
    };
    return numbers?.map(at) ?? first;
  };
  return ports.flatMap(list).sort(byNumber);
}

export function listReport(report: GroupedReport): Report {
  return { ...report, ports: listPorts(report), findings: listFindings(report.findings) };
}
