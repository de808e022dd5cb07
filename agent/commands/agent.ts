import { EXIT } from "../cli/exit-code.ts";
import { runAgent } from "../daemon/agent.ts";
import { controlsFromSignals } from "../daemon/signals.ts";
import { createLogger } from "../log.ts";
import type { Settings } from "../settings.ts";
import { VERSION } from "../version.ts";

export async function run(settings: Settings): Promise<number> {
  const log = createLogger(settings);
  const controls = controlsFromSignals(log);
  log.info(`portscope ${VERSION} scans every ${settings.intervalMs / 1000} s. For a single audit, use --audit.`);
  await runAgent(settings, log, controls);
  return EXIT.clean;
}
