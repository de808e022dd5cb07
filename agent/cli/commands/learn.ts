import { statSync } from "node:fs";
import { attempt } from "../../../lib/attempt.ts";
import { InputError } from "../../../lib/errors.ts";
import type { Draft, NodeDraft } from "../../learn/draft.ts";
import { complain } from "../../output/write.ts";
import type { Policy } from "../../policy/policy.ts";
import { defineCommand } from "../command.ts";
import { EXIT } from "../exit-code.ts";
import { NODE_FLAGS, POLICY_FLAGS } from "../flags.ts";
import type { Settings } from "../settings.ts";
import { emit, readNode } from "./common.ts";

async function fromNode(settings: Settings, given: Policy | undefined): Promise<Draft> {
  const { draftPolicy } = await import("../../learn/draft.ts");
  const { analyzer, facts } = await readNode(settings);
  return draftPolicy(facts, analyzer.expose(facts), given);
}

async function fromFiles(
  { snapshotFile }: Settings,
  operands: readonly string[],
  given: Policy | undefined,
): Promise<Draft> {
  const { readNodeFiles } = await import("../../audit/stored.ts");
  const { mergeDrafts } = await import("../../learn/merge.ts");
  const { readingFiles } = await import("../many-files.ts");
  const { nodes, problems, ungathered } = await readNodeFiles(
    [...operands, ...(snapshotFile ? [snapshotFile] : [])],
    readingFiles<NodeDraft>({ name: "learn", given }),
  );
  const leftOut = [...problems, ...ungathered.map((node) => `gather could not read ${node}.`)];
  for (const problem of leftOut) complain(problem);
  return mergeDrafts(nodes, leftOut);
}

/** A policy is written by hand and cannot be made again, so only an empty file or an unreviewed draft is replaced. */
async function refuseToReplaceWork({ outputFile: file = "-" }: Settings): Promise<void> {
  const existing = /^(-$|\/dev\/(stdout$|fd\/))/.test(file) ? undefined : attempt(() => statSync(file));
  if (!existing?.isFile() || existing.size === 0) return;
  const { isUnreviewedDraft } = await import("../../learn/unreviewed.ts");
  if (await isUnreviewedDraft(file)) return;
  throw new InputError(
    `${file} exists, and is not an unreviewed draft. It is left as it was: give another --output-file.`,
  );
}

export const learn = defineCommand({
  word: "learn",
  operands: ["[SNAPSHOT|DIR]..."],
  summary: "Draft a policy that allows what is open now",
  example: "learn --output-file policy.yaml",
  flags: [...POLICY_FLAGS, "output-file", "snapshot", ...NODE_FLAGS],
  async run({ settings, operands }) {
    const { draftText } = await import("../../learn/draft-text.ts");
    const { loadPolicy } = await import("../../audit/load-policy.ts");
    await refuseToReplaceWork(settings);
    const given = settings.policy.file === undefined ? undefined : await loadPolicy(settings.policy);
    const draft = await (operands.length > 0 ? fromFiles(settings, operands, given) : fromNode(settings, given));
    await emit(settings, draftText(draft));
    if (draft.unseen.length === 0) return EXIT.clean;
    complain("not everything could be read, so the draft may be wrong. Its first lines say why.");
    return EXIT.unsure;
  },
});
