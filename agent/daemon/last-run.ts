// What one run of the agent hands to the next, so that a restart while it is blind ends no alert.

import { createHash } from "node:crypto";
import { mkdirSync, renameSync, statSync } from "node:fs";
import { join } from "node:path";
import { attempt } from "../../lib/attempt.ts";
import { messageOf } from "../../lib/errors.ts";
import { createFaultLog, type Logger } from "../../lib/log.ts";
import { writeOutputFile } from "../output/write.ts";
import { listReport } from "../report/listing.ts";
import type { GroupedReport, Report } from "../report/model.ts";
import { withPortsOfFindings } from "./retain-findings.ts";
import type { AgentSettings } from "./settings.ts";

const STATE_FILE = "held-findings.json";
const LOSS = "If it had findings that cannot be seen now, their alerts will resolve although nothing is mended.";

export interface LastRun {
  /** This node's last report from before the start: that in the state directory, else that in the output file. */
  read(nodeName: string): Promise<Report | undefined>;
  /** Keeps the report for the next run. A failure is logged, and the next call tries again. */
  save(report: GroupedReport): Promise<void>;
}

type Places = Pick<AgentSettings, "output" | "outputFile" | "stateDirectory">;

/** Of what decides whether a finding is held, so that ports which come and go without one cost no write. */
function digestOf({ findings, held, complete, collectors, gaps, policy, node }: GroupedReport): string {
  const hash = createHash("sha256").update(JSON.stringify([held, complete, collectors, gaps, policy?.hash, node.name]));
  for (const { id, severity, certain, ports, message, group } of findings) {
    hash.update(JSON.stringify([id, severity, certain, ports, message, group]));
  }
  return hash.digest("hex");
}

export function createLastRun({ output, outputFile, stateDirectory }: Places, log: Logger): LastRun {
  const stateFile = stateDirectory && join(stateDirectory, STATE_FILE);
  const saving = createFaultLog(log, `${stateFile} is being written again.`);
  let saved: { readonly ports: Report["ports"]; readonly digest: string } | undefined;

  async function readFrom(path: string | undefined, nodeName: string): Promise<Report | undefined> {
    try {
      if (!path || !statSync(path, { throwIfNoEntry: false })?.isFile()) return undefined;
      const { readReport } = await import("../report/schema.ts");
      const report = listReport(await readReport(path));
      if (report.node.name === nodeName) return report;
      log.warn(`${path} is of the node ${report.node.name}, and is not used. ${LOSS}`);
    } catch (error) {
      log.error(`The last run's report cannot be used. ${LOSS} ${messageOf(error)}`);
      // The next save would replace it.
      if (path && path === stateFile) attempt(() => renameSync(path, `${path}.damaged`));
    }
    return undefined;
  }

  return {
    read: async (nodeName) =>
      (await readFrom(stateFile, nodeName)) ?? readFrom(output.startsWith("json") ? outputFile : undefined, nodeName),
    async save(report) {
      // Every audit makes a new list of ports, and the reports that repeat it share that list.
      if (!stateDirectory || !stateFile || report.ports === saved?.ports) return;
      const digest = digestOf(report);
      try {
        if (digest !== saved?.digest) {
          const { compactBodyOf, compactHeadOf } = await import("../report/report-file.ts");
          const kept = withPortsOfFindings(report);
          mkdirSync(stateDirectory, { recursive: true, mode: 0o700 });
          await writeOutputFile(stateFile, [compactHeadOf(kept), compactBodyOf(kept)], "private");
        }
        saved = { ports: report.ports, digest };
        saving.holds();
      } catch (error) {
        saving.fails(`Findings will not be held over a restart: ${messageOf(error)}`);
      }
    },
  };
}
