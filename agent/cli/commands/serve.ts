import { once } from "node:events";
import { InputError } from "../../../lib/errors.ts";
import { defineCommand } from "../command.ts";
import { EXIT } from "../exit-code.ts";
import { SERVER_FLAGS } from "../flags.ts";
import { controlsFromSignals } from "../main-thread.ts";

export const serve = defineCommand({
  word: "serve",
  operands: ["FILE"],
  summary: "Serve the JSON report that an agent keeps writing",
  example: "serve /run/portscope/report.json",
  flags: [...SERVER_FLAGS, "state-directory"],
  async run({ settings, operands: [path = ""] }) {
    const { createLogger } = await import("../../../lib/log.ts");
    const { followReport } = await import("../../server/follow-report.ts");
    const { createPageCache } = await import("../../server/page-cache.ts");
    const { startWebServer } = await import("../../server/server.ts");
    const { readForMetrics } = await import("../../server/without-prose.ts");
    const { listenAddress, enableReports } = settings;
    if (!listenAddress) throw new InputError("serve needs a --web.listen-address that is not empty.");
    const log = createLogger(settings);
    const { stopping, onReload } = controlsFromSignals(log);
    const status = followReport(path, settings.intervalMs, log, enableReports ? undefined : readForMetrics);
    const site = { status, pages: createPageCache(settings), enableReports };

    const server = await startWebServer(listenAddress, settings, site, log);
    onReload(server.reload);
    await status();
    if (!stopping.aborted) await once(stopping, "abort");
    server.close();
    return EXIT.clean;
  },
});
