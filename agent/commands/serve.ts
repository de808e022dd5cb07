import { once } from "node:events";
import { InputError } from "../../collectors/errors.ts";
import { EXIT } from "../cli/exit-code.ts";
import { followReport } from "../daemon/live-report.ts";
import { createRenderings } from "../daemon/renderings.ts";
import { controlsFromSignals } from "../daemon/signals.ts";
import { startWebServer } from "../daemon/web/server.ts";
import { createLogger } from "../log.ts";
import type { Settings } from "../settings.ts";

export async function run(settings: Settings, [path = ""]: readonly string[]): Promise<number> {
  const { listenAddress, webConfigFile, enableReports } = settings;
  if (!listenAddress) throw new InputError("serve needs a --web.listen-address that is not empty.");
  const log = createLogger(settings);
  const { stopping, onReload } = controlsFromSignals(log);
  const status = followReport(path, settings.intervalMs, log);
  const site = { status, renderings: createRenderings(settings), enableReports };

  const server = await startWebServer(listenAddress, webConfigFile, site, log);
  onReload(server.reload);
  await status();
  if (!stopping.aborted) await once(stopping, "abort");
  server.close();
  return EXIT.clean;
}
