// What a rule builds its fix from. Names that others chose go through `plain` or `shellWord` first.

import type { Step } from "../../report/steps.ts";
import type { Drop } from "./drops.ts";

export interface FixStep extends Step {
  /** The firewall rules that it adds. See `tablesOf`. */
  readonly drops?: readonly Drop[];
}

/** The least disruptive step comes first. */
export type Fix = readonly FixStep[];

type Lines = readonly string[];

/** Shell commands that change the node or the cluster, and those that change it back. */
export function command(summary: string, lines: Lines, undo: Lines, note?: string): Step {
  return { kind: "command", summary, text: lines.join("\n"), undo: undo.join("\n"), ...(note && { note }) };
}

/** A change to a program's settings, with the lines to paste there if there are any. */
export function setting(summary: string, lines: Lines = [], undo = "Put the earlier setting back."): Step {
  return { kind: "setting", summary, text: lines.join("\n") || summary, undo };
}

/** A change that the operator has to work out, with commands that show or open what is to be changed. */
export function byHand(summary: string, show: Lines, undo?: string): Step {
  return { ...setting(summary, [], undo), ...(show.length > 0 && { show: show.join("\n") }) };
}

/** A change to portscope's policy, with the YAML to paste if there is any. */
export function inPolicy(summary: string, lines: Lines = []): Step {
  return { ...setting(summary, lines, "Take the change out of the policy."), kind: "policy", alternative: true };
}

/** The step as one that may be taken in place of those before it. A change to the policy always is. */
export function alternative(step: FixStep): FixStep {
  return { ...step, alternative: true };
}

/** The step with a warning from cautions.ts, if there is one. */
export function cautioned(warning: string, step: FixStep): FixStep {
  return warning === "" ? step : { ...prefixed(warning, step), caution: true };
}

/** Joins steps and fixes, and leaves out those that do not apply. */
export function steps(...parts: readonly (Step | Fix | undefined | false)[]): Fix {
  return parts.flatMap((part) => part || []);
}

/** A restart is taken back by another, once the settings are as they were. */
export function restart(summary: string, line: string): Step {
  return command(summary, [line], [line]);
}

/** The step with more sentences before its summary. */
export function prefixed(sentences: string, step: FixStep): FixStep {
  const summary = sentences + step.summary;
  return { ...step, summary, text: step.text === step.summary ? summary : step.text };
}
