import { isatty } from "node:tty";
import { connections } from "../../../collectors/connections/registration.ts";
import type { Facts } from "../../../collectors/facts.ts";
import type { Registration } from "../../../collectors/registration.ts";
import { COLLECTORS } from "../../../collectors/registry.ts";
import { wantsColour } from "../../../lib/text.ts";
import type { Analyzer } from "../../audit/analyzer.ts";
import type { FileAccess } from "../../output/access.ts";
import type { Text } from "../../output/render.ts";
import { writeOutputFile } from "../../output/write.ts";
import type { Policy } from "../../policy/policy.ts";
import type { GroupedReport } from "../../report/model.ts";
import type { Settings } from "../settings.ts";

interface ReadNode {
  readonly facts: Facts;
  /** It may have walked these facts already. */
  readonly analyzer: Analyzer;
}

/** What `--snapshot` holds, or else this node, read a second time only if a forward looks stale. `extra` are from `ON_REQUEST`. */
export async function readNode(settings: Settings, extra: readonly Registration[] = [connections]): Promise<ReadNode> {
  const analyzer = (await import("../../audit/analyzer.ts")).createAnalyzer();
  if (settings.snapshotFile !== undefined) {
    const { readSnapshot } = await import("../../audit/snapshot.ts");
    return { analyzer, facts: await readSnapshot(settings.snapshotFile) };
  }
  const { createNodeReader } = await import("../../../collectors/collect.ts");
  const { readSettled, SETTLE_MS } = await import("../../audit/settle.ts");
  const reader = createNodeReader({ ...settings.collect, continuous: false }, [...COLLECTORS, ...extra]);
  try {
    return { analyzer, facts: await readSettled(async () => (await reader.collect()).facts, SETTLE_MS, analyzer) };
  } finally {
    reader.close();
  }
}

/** The policy is loaded first, so that a mistake in it costs no scan. */
export async function auditNode(
  settings: Settings,
  extra?: readonly Registration[],
): Promise<ReadNode & { policy: Policy; report: GroupedReport }> {
  const policy = await (await import("../../audit/load-policy.ts")).loadPolicy(settings.policy);
  const { analyzer, facts } = await readNode(settings, extra);
  return { analyzer, facts, policy, report: analyzer.audit(facts, policy) };
}

export function colourFor(settings: Settings): boolean {
  return settings.outputFile === undefined && wantsColour({ isTTY: isatty(1) });
}

/** Writes a command's result to `--output-file`, or else to standard output. */
export function emit({ outputFile = "-" }: Settings, text: Text, access?: FileAccess): Promise<void> {
  return writeOutputFile(outputFile, typeof text === "string" ? [text] : text, access);
}
