import type { Written } from "./model.ts";

// A finding's fix as data, and the one place where it becomes text.

/** Shell commands to run on the node; a change to a program's settings; or a change to portscope's policy. */
export const STEP_KINDS = ["command", "setting", "policy"] as const;

export type Step = NonNullable<Written["findings"][number]["steps"]>[number];

/** Prose, with what is to be pasted on lines of its own, indented by two spaces. */
export function fixText(steps: readonly Step[]): string {
  return steps.flatMap(stepLines).join("\n");
}

function stepLines({ summary, text, show, note }: Step): string[] {
  return [summary, ...indented(show), ...indented(text === summary ? undefined : text), ...(note ? [note] : [])];
}

function indented(code: string | undefined): string[] {
  return code ? code.split("\n").map((line) => `  ${line}`) : [];
}
