// The agent's server, which runs on another thread than its scans, so that it answers however long one takes.
import { once } from "node:events";
import type { MessagePort } from "node:worker_threads";
import { InputError } from "../../lib/errors.ts";
import type { ListenAddress } from "../../lib/input/values.ts";
import { createLogger } from "../../lib/log.ts";
import type { LogOptions } from "../../lib/log-options.ts";
import type { GroupedReport } from "../report/model.ts";
import { createPageCache, type PageOptions } from "./page-cache.ts";
import { type ProtectionFiles, startWebServer } from "./server.ts";
import { type Status, staleAfterMs, statusOf } from "./status.ts";

export interface ServerSettings extends LogOptions, PageOptions, ProtectionFiles {
  readonly listenAddress: ListenAddress;
  readonly intervalMs: number;
  readonly enableReports: boolean;
}

/** After a scan: the members of the report that are new, if any. The others keep their identity, which pages are cached by. */
export type ServerMessage =
  "reload" | { readonly changed: Partial<GroupedReport> | undefined; readonly freshForMs: number };

/** The server's one answer. `refusal` says which of its settings is wrong. */
export interface ServerStart {
  readonly refusal?: string;
}

/** Says on `port` when it has started, and serves what comes from there until that closes. */
export async function serveAgent(settings: ServerSettings, port: MessagePort): Promise<void> {
  let report: GroupedReport | undefined;
  let staleAt = performance.now() + staleAfterMs(settings.intervalMs);
  const status = (): Status => statusOf(report, performance.now() <= staleAt);
  const site = { status, pages: createPageCache(settings), enableReports: settings.enableReports };
  const closed = once(port, "close");
  const server = await startWebServer(settings.listenAddress, settings, site, createLogger(settings)).catch(
    (error: unknown) => {
      if (!(error instanceof InputError)) throw error;
      port.postMessage({ refusal: error.message } satisfies ServerStart);
    },
  );
  if (!server) return;
  port.on("message", (message: ServerMessage) => {
    if (message === "reload") return void server.reload();
    report = message.changed && ({ ...report, ...message.changed } as GroupedReport);
    staleAt = performance.now() + message.freshForMs;
  });
  port.postMessage({} satisfies ServerStart);
  await closed;
  server.close();
}
