import { readFileSync, statSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import { messageOf } from "../../lib/errors.ts";
import { versionOf } from "../../lib/files.ts";
import { createFaultLog, type Logger } from "../../lib/log.ts";
import type { GroupedReport } from "../report/model.ts";
import { splitReport } from "../report/report-file.ts";
import { readReport, reportSchema } from "../report/schema.ts";
import { inDoubt, type Status, staleAfterMs } from "./status.ts";

const headSchema = reportSchema.pick({ collectedAt: true, complete: true, agent: true });
const MAX_COMPARED_BYTES = 16 * 2 ** 20;

interface Reading {
  readonly report: GroupedReport;
  /** The part of the file that a scan which finds no change writes again as it was. */
  readonly body?: Buffer | undefined;
  readonly format: unknown;
}

const formatOf = (head: unknown): unknown => Reflect.get(Object(head), "schemaVersion");

/** Validating thousands of ports is slow, so when only the first line has changed only that is read. */
async function read(path: string, last: Reading | undefined, readWhole: typeof readReport): Promise<Reading> {
  const file = statSync(path, { throwIfNoEntry: false });
  if (!file) throw new Error(`${path} does not exist. An agent writes it with --output json-compact --output-file.`);
  const parts = file.isFile() && file.size <= MAX_COMPARED_BYTES ? splitReport(readFileSync(path)) : undefined;
  const head = headSchema.safeParse(parts?.head).data;
  if (head && parts && last?.body?.equals(parts.body) && last.format === formatOf(parts.head))
    return { report: { ...last.report, ...head, agent: head.agent }, body: last.body, format: last.format };

  const report = await readWhole(path);
  // The agent may have replaced the file between the two readings.
  const isSameScan = head?.collectedAt === report.collectedAt && isDeepStrictEqual(head.agent, report.agent);
  return { report, body: isSameScan ? parts?.body : undefined, format: formatOf(parts?.head) };
}

/** Gives the status of the report in a file that another process keeps replacing. It looks only when asked. */
export function followReport(
  path: string,
  fallbackIntervalMs: number,
  log: Logger,
  readWhole = readReport,
): () => Promise<Status> {
  const freshness = createFaultLog(log, `${path} is up to date.`);
  let last: Reading | undefined;
  let version: string | undefined;
  let failure: string | undefined;
  let refreshing: Promise<void> | undefined;

  async function refresh(): Promise<void> {
    const known = version;
    try {
      version = undefined;
      version = versionOf(path);
      if (version !== undefined && version === known) return;
      last = await read(path, last, readWhole);
      failure = undefined;
    } catch (error) {
      failure = messageOf(error);
    }
  }

  function problemWith({ collectedAt, agent }: GroupedReport): string | undefined {
    if (failure !== undefined) return `The report is stale: ${failure}`;
    const limit = staleAfterMs(agent ? agent.intervalSeconds * 1000 : fallbackIntervalMs);
    // A date far ahead would otherwise pass as fresh until it came.
    const isStale = Math.abs(Date.now() - Date.parse(collectedAt)) > limit;
    return isStale ? `The report is stale: ${path} dates from ${collectedAt}. Is the agent running?` : undefined;
  }

  return async () => {
    refreshing ??= refresh().finally(() => {
      refreshing = undefined;
    });
    await refreshing;
    const problem = last ? problemWith(last.report) : `There is no report: ${failure}`;
    if (last && problem === undefined) {
      freshness.holds();
      return { report: last.report };
    }
    freshness.fails(`${problem}`);
    // The probes need no password, so the cause, which may quote the file, goes to the log alone.
    return last
      ? inDoubt(last.report, `The report is stale: it dates from ${last.report.collectedAt}. The log says why.`)
      : { problem: "The report is missing or unreadable, so it counts as stale. The log says why." };
  };
}
