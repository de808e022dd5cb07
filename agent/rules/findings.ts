import { familyOf } from "../../lib/ip/address.ts";
import { PRIVATE } from "../../lib/ip/well-known.ts";
import type { ExposedPort } from "../exposure/types.ts";
import { sensitiveService } from "../policy/sensitive-services.ts";
import { sourcesBeyond } from "../report/admitted.ts";
import { bySeverity, portName } from "../report/describe.ts";
import { type Finding, type Reach, SEVERITIES, type Severity } from "../report/model.ts";
import { fixText, type Step } from "../report/steps.ts";
import { isClosedByTheTable, withFirewallPointer } from "./fixes/all-at-once.ts";
import type { FixStep } from "./fixes/steps.ts";
import type { Problem, Rule, RuleInput } from "./rule.ts";
import { cloudNote } from "./support/cloud.ts";
import { anyIsKnown, hasWayIn, waysIn } from "./support/reach.ts";
import { findingsAlong } from "./support/stretches.ts";

export interface Judgement {
  /** Unique by id, worst first. */
  readonly findings: readonly Finding[];
  /** The ports that a finding above `info` concerns. */
  readonly unexpected: ReadonlySet<ExposedPort>;
}

interface Grade {
  readonly severity: Severity;
  readonly certain: boolean;
}

const rank = (severity: Severity): number => SEVERITIES.indexOf(severity);

export function applyRules(rules: readonly Rule[], input: RuleInput): Judgement {
  const findings = new Map<string, Finding>();
  const unexpected = new Set<ExposedPort>();
  const closable = new Set<string>();
  for (const rule of rules) {
    const chosen = input.policy.rules[rule.name];
    if (chosen === "disabled") continue;
    for (const problem of rule.check(input)) {
      const { severity, certain } = chosen
        ? { severity: chosen, certain: problem.certain }
        : grade(rule, problem, input);
      const capped = problem.atMost && rank(problem.atMost) < rank(severity) ? problem.atMost : severity;
      const finding = {
        ...findingOf(rule.name, problem, { severity: capped, certain }, input),
        ...(!chosen && severitiesByPort(rule, problem, capped, input)),
      };
      const isClosable = capped !== "info" && isClosedByTheTable(rule.name, problem, input);
      for (const one of findingsAlong(finding, problem)) {
        const twin = findings.get(one.id);
        findings.set(one.id, twin ? merge(twin, one) : one);
        if (isClosable) closable.add(one.id);
      }
      if (capped !== "info") for (const port of problem.stretch ?? problem.concerns) unexpected.add(port);
    }
  }
  return { findings: inReportOrder(withFirewallPointer([...findings.values()], closable), rules), unexpected };
}

function grade(rule: Rule, { concerns, certain, isVendorDefault }: Problem, input: RuleInput): Grade {
  if (isVendorDefault) return { severity: "info", certain };
  const canBeHarmless = concerns.length > 0 && !rule.gradesBlockedPorts;
  if (canBeHarmless && concerns.every((port) => port.ephemeral || isShutOut(port, input))) {
    return { severity: "info", certain };
  }
  const dangerous = concerns.flatMap(dangerousPaths);
  if (dangerous.length > 0) return { severity: "critical", certain: certain && anyIsKnown(dangerous) };
  return { severity: rule.severity, certain };
}

/** Nothing blocks a wildcard on a node that has no external address yet, or whose addresses were not read. */
function isShutOut(port: ExposedPort, { facts }: RuleInput): boolean {
  if (hasWayIn(port)) return false;
  const interfaces = facts.network?.interfaces ?? [];
  return !port.wildcard || interfaces.some(({ zone, addresses }) => zone === "external" && addresses.length > 0);
}

function dangerousPaths(port: ExposedPort): Reach[] {
  if (port.ephemeral || sensitiveService(port) === undefined) return [];
  return waysIn(port).filter((path) => sourcesBeyond(path, PRIVATE[familyOf(path.address)]).length > 0);
}

function findingOf(rule: string, problem: Problem, { severity, certain }: Grade, input: RuleInput): Finding {
  const { at, subject, concerns, addresses, owner, message, nearMiss, fix } = problem;
  const where = at ? [at.protocol, at.ephemeral ? "ephemeral" : at.port] : [];
  return {
    id: [rule, ...where, ...(subject ? [subject] : [])].join("/"),
    rule,
    severity,
    certain,
    ...(at
      ? { protocol: at.protocol, port: at.port }
      : { ports: sortedNumbers(problem.ports ?? concerns.map(({ port }) => port)) }),
    ...(addresses && { addresses }),
    ...(owner && { owner }),
    message: [message, nearMiss, cloudNote(concerns, input.facts)].filter(Boolean).join(" "),
    ...(nearMiss && { nearMiss }),
    fix: fixText(fix),
    steps: fix.map(published),
  };
}

function published(step: FixStep): Step {
  if (step.drops === undefined) return step;
  const { drops: _drops, ...rest } = step;
  return rest;
}

/** A finding on several ports takes the worst of their severities. Where that is not its rule's own, each port's is kept. */
function severitiesByPort(
  rule: Rule,
  problem: Problem,
  overall: Severity,
  input: RuleInput,
): Pick<Finding, "portSeverities"> {
  if (problem.at !== undefined || overall === "info") return {};
  const graded = problem.concerns.map((port) => {
    const { severity } = grade(rule, { ...problem, concerns: [port] }, input);
    return [portName(port), rank(severity) < rank(overall) ? severity : overall] as const;
  });
  if (graded.every(([, severity]) => severity === rule.severity)) return {};
  // Of two ports with one name, the worse is written last and stays.
  return { portSeverities: Object.fromEntries(graded.sort(([, a], [, b]) => rank(a) - rank(b))) };
}

function merge(first: Finding, second: Finding): Finding {
  const worse = bySeverity(second, first) < 0 ? second : first;
  return {
    ...worse,
    ...(worse.ports && { ports: sortedNumbers([...(first.ports ?? []), ...(second.ports ?? [])]) }),
    ...(worse.addresses && { addresses: [...new Set([...(first.addresses ?? []), ...(second.addresses ?? [])])] }),
  };
}

function sortedNumbers(numbers: readonly number[]): number[] {
  return [...new Set(numbers)].sort((a, b) => a - b);
}

function inReportOrder(findings: Finding[], rules: readonly Rule[]): Finding[] {
  const position = new Map(rules.map(({ name }, index) => [name, index]));
  return findings.sort(
    (a, b) =>
      bySeverity(a, b) ||
      (position.get(a.rule) ?? 0) - (position.get(b.rule) ?? 0) ||
      (a.port ?? 0) - (b.port ?? 0) ||
      (a.id < b.id ? -1 : 1),
  );
}
