import { once } from "node:events";
import { messageOf } from "../../lib/errors.ts";
import { createFaultLog, type Logger } from "../../lib/log.ts";
import { writeOutputFile } from "../output/write.ts";
import { createPageCache, type PageCache } from "../server/page-cache.ts";
import type { WebServer } from "../server/server.ts";
import type { Status } from "../server/status.ts";
import type { Notifier } from "./alertmanager/notifier.ts";
import { followPolicy } from "./live-policy.ts";
import { createPacer } from "./pacer.ts";
import { createScanner } from "./scanner.ts";
import type { AgentSettings, Controls } from "./settings.ts";

function fileWriter(settings: AgentSettings, pages: PageCache, log: Logger): (status: Status) => Promise<void> {
  const { output, outputFile } = settings;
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

/** Scans until it is stopped. Bad settings are thrown at the start; after the first scan nothing is fatal. */
export async function runAgent(settings: AgentSettings, log: Logger, { stopping, onReload }: Controls): Promise<void> {
  const { listenAddress, alertmanagerUrls, intervalMs } = settings;
  const pacer = createPacer(stopping);
  const policies = await followPolicy(settings.policy, log, pacer.wake);
  const scanner = createScanner(settings, policies, log);
  const pages = createPageCache(settings);
  const writeFile = fileWriter(settings, pages, log);
  let server: WebServer | undefined;
  let notifier: Notifier | undefined;
  onReload(() => void Promise.all([policies.reload(), server?.reload()]));

  async function scanUntilStopped(): Promise<void> {
    while (!stopping.aborted) {
      const started = performance.now();
      await scanner.scan();
      if (stopping.aborted) return;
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
    if (listenAddress) {
      const { startWebServer } = await import("../server/server.ts");
      const site = { status: scanner.status, pages, enableReports: settings.enableReports };
      server = await startWebServer(listenAddress, settings, site, log);
    }
    // A scan that is under way is not waited for: closing the scanner ends its rule tools.
    if (!stopping.aborted) await Promise.race([once(stopping, "abort"), scanUntilStopped()]);
  } finally {
    for (const part of [server, notifier, scanner, policies]) part?.close();
  }
}
