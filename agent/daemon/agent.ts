import { once } from "node:events";
import type { MessagePort } from "node:worker_threads";
import { InputError, messageOf } from "../../lib/errors.ts";
import { createFaultLog, type Logger } from "../../lib/log.ts";
import { writeOutputFile } from "../output/write.ts";
import type { GroupedReport } from "../report/model.ts";
import type { ServerMessage, ServerStart } from "../server/agent-server.ts";
import { createPageCache } from "../server/page-cache.ts";
import type { Status } from "../server/status.ts";
import type { Notifier } from "./alertmanager/notifier.ts";
import { followPolicy } from "./live-policy.ts";
import { createPacer } from "./pacer.ts";
import { createScanner, type Scanner } from "./scanner.ts";
import type { AgentSettings, Controls } from "./settings.ts";

function fileWriter(settings: AgentSettings, log: Logger): (status: Status) => Promise<void> {
  const { output, outputFile } = settings;
  const pages = createPageCache(settings);
  const writing = createFaultLog(log, `${outputFile} is being written again.`);
  return async ({ report }) => {
    if (outputFile === undefined || report === undefined) return;
    try {
      await writeOutputFile(outputFile, await pages.of(report, output));
      writing.holds();
    } catch (error) {
      writing.fails(messageOf(error));
    }
  };
}

/** Gives a function that hands the scanner's report to the server, copying only the members that are new. */
function reportSender(scanner: Scanner): (server: MessagePort) => void {
  let sent: Partial<GroupedReport> = {};
  return (server) => {
    const { report } = scanner.status();
    const keys = Object.keys({ ...sent, ...report }) as (keyof GroupedReport)[];
    const changed =
      report && Object.fromEntries(keys.flatMap((key) => (report[key] === sent[key] ? [] : [[key, report[key]]])));
    server.postMessage({ changed, freshForMs: scanner.freshForMs() } satisfies ServerMessage);
    sent = report ?? {};
  };
}

/**
 * Scans until it is stopped. Bad settings are thrown at the start; after the first scan nothing is fatal. `serve` starts
 * the server, if there is to be one, and gives the port that leads to it.
 */
export async function runAgent(
  settings: AgentSettings,
  log: Logger,
  { stopping, onReload }: Controls,
  serve?: () => MessagePort,
): Promise<void> {
  const { alertmanagerUrls, intervalMs } = settings;
  const pacer = createPacer(stopping);
  const policies = await followPolicy(settings.policy, log, pacer.wake);
  const scanner = createScanner(settings, policies, log);
  const writeFile = fileWriter(settings, log);
  const sendReport = reportSender(scanner);
  let server: MessagePort | undefined;
  let notifier: Notifier | undefined;
  onReload(() => {
    void policies.reload();
    server?.postMessage("reload" satisfies ServerMessage);
  });

  async function scanUntilStopped(): Promise<void> {
    while (!stopping.aborted) {
      const started = performance.now();
      await scanner.scan();
      if (stopping.aborted) return;
      if (server) sendReport(server);
      await writeFile(scanner.status());
      notifier?.scanned();
      // Even when a scan outlasts the interval, the node gets a pause.
      await pacer.rest(Math.max(started + intervalMs - performance.now(), intervalMs / 10));
    }
  }

  try {
    if (alertmanagerUrls.length > 0) {
      const { startNotifier } = await import("./alertmanager/notifier.ts");
      notifier = startNotifier(settings, scanner.status, log);
    }
    server = serve?.();
    const { refusal }: ServerStart = server ? (await once(server, "message"))[0] : {};
    if (refusal !== undefined) throw new InputError(refusal);
    // A scan that is under way is not waited for: closing the scanner ends its rule tools.
    if (!stopping.aborted) await Promise.race([once(stopping, "abort"), scanUntilStopped()]);
  } finally {
    for (const part of [server, notifier, scanner, policies]) part?.close();
  }
}
