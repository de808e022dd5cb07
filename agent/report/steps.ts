// A finding's fix as data, and the one place where it becomes text.

export const STEP_KINDS = ["command", "setting", "policy"] as const;

export interface Step {
  /** Names what the step does, such as `approve`. One that only its own rule gives is named by its place: `RULE/2`. */
  readonly id?: string;
  /** It may be taken in place of the steps before it. Any other is taken as well as those. */
  readonly alternative?: true;
  /** It can lock the operator out, or closes a port that the policy allows. Its summary starts by saying so. */
  readonly caution?: true;
  /** Shell commands to run on the node; a change to a program's settings; or a change to portscope's policy. */
  readonly kind: (typeof STEP_KINDS)[number];
  /** What the step does, in a sentence or two. */
  readonly summary: string;
  /** The lines to run or paste. Where there are none, it repeats the summary. */
  readonly text: string;
  /** How to take the step back: shell commands for a `command`, else a sentence. */
  readonly undo: string;
  /** Commands that change nothing by themselves, and show or open what the step is about. */
  readonly show?: string;
  /** What to know afterwards. */
  readonly note?: string;
}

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
