import type { PolicySettings } from "../../policy/load.ts";
import type { Report } from "../../report/model.ts";
import { defineCommand } from "../command.ts";
import { EXIT } from "../exit-code.ts";
import { OUTPUT_FLAGS } from "../flags.ts";
import { colourFor, emit } from "./common.ts";

/** Only ports are compared. The policy tells which of a snapshot's UDP sockets it takes for servers. */
async function reportIn(path: string, policy: PolicySettings): Promise<Report> {
  const { createStoredReader } = await import("../../audit/stored.ts");
  const { storedReportSchema } = await import("../../report/schema.ts");
  const stored = await (await createStoredReader("report or snapshot", () => storedReportSchema))(path);
  if ("report" in stored) return (await import("../../report/listing.ts")).listReport(stored.report);
  const { audit } = await import("../../audit/audit.ts");
  const { loadPolicy } = await import("../../audit/load-policy.ts");
  return audit(stored.facts, await loadPolicy(policy));
}

export const diff = defineCommand({
  word: "diff",
  operands: ["OLD", "NEW"],
  summary: "Compare the ports of two reports or snapshots",
  example: "diff monday.json tuesday.json",
  flags: ["policy", ...OUTPUT_FLAGS],
  ownFlags: { narrowed: { kind: "switch", summary: "Also list what narrowed; the exit code stays" } },
  formats: ["table", "json", "csv"],
  async run({ settings, operands: [oldFile = "", newFile = ""], flags }) {
    const { isCertain, renderDiff } = await import("../../output/diff.ts");
    const { portChanges } = await import("../../report/changes.ts");
    const { narrowings } = await import("../../report/narrowing.ts");
    const before = await reportIn(oldFile, settings.policy);
    const after = await reportIn(newFile, settings.policy);
    const changes = portChanges(before, after);
    const narrowed = narrowings(before, after);
    const shown = flags.isOn("narrowed")
      ? { changes: [...changes, ...narrowed].sort((a, b) => a.port.port - b.port.port) }
      : { changes, unlisted: narrowed.length };
    await emit(settings, renderDiff({ before, after, ...shown }, settings.output, colourFor(settings)));
    if (changes.some(isCertain)) return EXIT.findings;
    return changes.length === 0 && before.complete && after.complete ? EXIT.clean : EXIT.unsure;
  },
});
