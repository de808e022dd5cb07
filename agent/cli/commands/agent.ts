import { VERSION } from "../../../lib/version.ts";
import { defineCommand } from "../command.ts";
import { EXIT } from "../exit-code.ts";
import { CLIENT_FLAGS, NODE_FLAGS, OUTPUT_FLAGS, POLICY_FLAGS, SERVER_FLAGS } from "../flags.ts";
import { controlsFromSignals, serveFromMainThread } from "../main-thread.ts";

export const AGENT = defineCommand({
  operands: [],
  summary: "Scan again and again, and serve metrics",
  example: "--policy policy.yaml --interval 30s",
  flags: [
    ...POLICY_FLAGS,
    ...OUTPUT_FLAGS,
    "fail-on",
    ...SERVER_FLAGS,
    "sweep-interval",
    "state-directory",
    "alertmanager.url",
    "alertmanager.bearer-token-file",
    "alertmanager.runbook-url",
    ...CLIENT_FLAGS,
    ...NODE_FLAGS,
  ],
  async run({ settings }) {
    const { createLogger } = await import("../../../lib/log.ts");
    const { runAgent } = await import("../../daemon/agent.ts");
    const log = createLogger(settings);
    const controls = controlsFromSignals(log);
    log.info(`portscope ${VERSION} scans every ${settings.intervalMs / 1000} s. For a single audit, use --audit.`);
    // systemd sets it, and joins several folders with colons.
    const stateDirectory = settings.stateDirectory ?? process.env.STATE_DIRECTORY?.split(":")[0];
    const own = { ...settings, stateDirectory };
    const { listenAddress } = settings;
    const serve = listenAddress && (() => serveFromMainThread({ ...own, listenAddress }));
    await runAgent(own, log, controls, serve);
    return EXIT.clean;
  },
});
