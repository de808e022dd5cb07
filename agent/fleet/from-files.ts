// The fleet, from reports and snapshots in place of Prometheus.

import { groupBy } from "../../lib/group.ts";
import { counted, listed } from "../../lib/text.ts";
import { createAnalyzer } from "../audit/analyzer.ts";
import { createStoredReader, type OfNode, type ReadFiles, readNodeFiles } from "../audit/stored.ts";
import { createApprover } from "../policy/approvals.ts";
import type { Grant, Policy } from "../policy/policy.ts";
import { coverageOf } from "../report/coverage.ts";
import { listReport } from "../report/listing.ts";
import { REPORT_SCHEMA_VERSION, type Report } from "../report/model.ts";
import { reportSchema, storedReportSchema } from "../report/schema.ts";
import { type Fleet, groupFindings, groupPolicies, incompleteAudit, type NodeFinding, type NodeGap } from "./fleet.ts";
import { createPortTally, isAskedFor, type PortFilter, type PortOfNode } from "./ports.ts";

const { shape } = reportSchema;

/** Addresses and fixes are most of a report, and checking them most of the cost of reading one. The fleet shows neither. */
const summarySchema = reportSchema.omit({ containers: true }).extend({
  ports: shape.ports.element
    .omit({ reach: true, indirect: true, binds: true, receivers: true, findings: true })
    .array(),
  findings: shape.findings.element
    .pick({ id: true, rule: true, severity: true, certain: true, protocol: true, port: true })
    .array(),
});

const listedSchema = storedReportSchema.transform(listReport);

interface Summary extends Omit<Report, "ports" | "findings"> {
  readonly ports: readonly (PortOfNode & { readonly ephemeral?: true })[];
  readonly findings: readonly Omit<NodeFinding, "node">[];
}

interface Node extends OfNode {
  readonly blindness: string | undefined;
  readonly hash: string | undefined;
  readonly findings: readonly NodeFinding[];
  readonly ports: readonly PortOfNode[];
  /** For a snapshot: the entries of the policy that apply to one of its ports, by their places in `entriesOf`. */
  readonly used: ReadonlySet<number> | undefined;
}

export interface FileQuery {
  /** What snapshots are judged by. A report has been judged already. */
  readonly policy: Policy;
  readonly isPolicyGiven: boolean;
  readonly filters?: readonly PortFilter[] | undefined;
}

const entriesOf = ({ services, allow }: Policy): Grant[] => [...services, ...allow];

function nodeOf(report: Summary, { filters }: FileQuery, used?: Node["used"]): Node {
  const { name } = report.node;
  const causes = coverageOf(report).unread.map((collector) => `${collector.name} ${collector.status}`);
  return {
    name,
    collectedAt: report.collectedAt,
    blindness: report.complete ? undefined : incompleteAudit(causes),
    hash: report.policy?.hash ?? report.agent?.policy.hash,
    findings: report.findings.map(({ id, rule, severity, certain, protocol, port }) => ({
      id,
      rule,
      severity,
      certain,
      protocol,
      port: id.split("/")[2] === "ephemeral" ? undefined : port,
      node: name,
    })),
    // A client's socket has another number on each node, so it is shown only when `--port` names that number.
    ports: report.ports.filter((port) => (filters ? isAskedFor(port, filters) : !port.ephemeral)),
    used,
  };
}

export async function createNodeReader(query: FileQuery): Promise<(path: string) => Promise<Node>> {
  const read = await createStoredReader<Summary>("report or snapshot", ({ schemaVersion }) =>
    schemaVersion === REPORT_SCHEMA_VERSION ? summarySchema : listedSchema,
  );
  const places = new Map<Grant | undefined, number>(entriesOf(query.policy).map((grant, index) => [grant, index]));
  return async (path) => {
    const stored = await read(path);
    if ("report" in stored) return nodeOf(stored.report, query);
    const analyzer = createAnalyzer();
    const approvals = analyzer.expose(stored.facts).ports.map(createApprover(query.policy, stored.facts));
    const grants = approvals.flatMap(({ allowedBy, lapsed, exception }) => [...allowedBy, lapsed, exception]);
    const used = new Set(grants.flatMap((grant) => places.get(grant) ?? []));
    return nodeOf(listReport(analyzer.audit(stored.facts, query.policy)), query, used);
  };
}

function unusedEntries(policy: Policy, nodes: readonly Node[]): Fleet["unused"] {
  return entriesOf(policy)
    .filter((_, index) => !nodes.some(({ used }) => used?.has(index)))
    .map(({ source, reason, approver, expires }) => ({ source, reason, approver, expires }));
}

export async function surveyFiles(
  operands: readonly string[],
  query: FileQuery,
  read: ReadFiles<Node>,
): Promise<Fleet> {
  const { nodes, ungathered, problems } = await readNodeFiles(operands, read);
  const named = groupBy(nodes, ({ name }) => name.toLowerCase());
  const missing = ungathered
    .filter((node) => !named.has(node))
    .map((node) => ({ node, reason: "gather could not read it" }));
  const blind = nodes.flatMap(({ name, blindness }): NodeGap[] => {
    const reason = ungathered.includes(name.toLowerCase())
      ? "gather could not read it, so its file is older"
      : blindness;
    return reason === undefined ? [] : [{ node: name, reason }];
  });
  const blindNames = new Set(blind.map(({ node }) => node));
  const tally = createPortTally();
  for (const { name, ports } of nodes) for (const port of ports) tally.add(name, port);

  const reports = nodes.filter(({ used }) => used === undefined).map(({ name }) => name);
  const warnings = [...problems];
  if (query.isPolicyGiven && reports.length > 0) {
    warnings.push(
      `The policy was not applied to ${counted(reports.length, "report")}, judged already: ${listed(reports, 5)}. Use snapshots.`,
    );
  }
  const times = nodes.map(({ collectedAt }) => collectedAt).sort((a, b) => Date.parse(a) - Date.parse(b));
  return {
    queriedAt: new Date().toISOString(),
    collected: { from: times[0] ?? "", to: times.at(-1) ?? "" },
    complete: missing.length + blind.length + warnings.length === 0,
    expected: nodes.length + missing.length,
    covered: nodes.flatMap(({ name }) => (blindNames.has(name) ? [] : name)),
    missing,
    blind,
    findings: groupFindings(nodes.flatMap(({ findings }) => findings)),
    unlisted: [],
    warnings,
    policies: groupPolicies(nodes.map(({ name, hash }) => ({ node: name, hash }))),
    ports: tally.rows(),
    unused: query.isPolicyGiven && reports.length === 0 ? unusedEntries(query.policy, nodes) : undefined,
    grades: nodes.flatMap(({ findings }) => findings),
  };
}
