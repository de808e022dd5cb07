import type { RequestListener } from "node:http";
import { isDeepStrictEqual } from "node:util";
import { messageOf } from "../../lib/errors.ts";
import type { ListenAddress } from "../../lib/input/values.ts";
import type { Logger } from "../../lib/log.ts";
import { inTurn, watchFiles } from "../../lib/watch-files.ts";
import { createTokenCheck } from "./bearer-token.ts";
import type { WebConfig } from "./config.ts";
import { createGuard } from "./guard.ts";
import { listen } from "./listener.ts";
import { createRoutes, type Site } from "./routes.ts";

export interface WebServer {
  /** Reads the web config and its certificates again. A change to any of their files does so too. */
  reload(): Promise<void>;
  close(): void;
}

export interface ProtectionFiles {
  readonly webConfigFile?: string | undefined;
  readonly webTokenFile?: string | undefined;
}

const NO_WEB_CONFIG: WebConfig = { users: new Map(), headers: {} };

async function followWebConfig(
  address: ListenAddress,
  path: string,
  routesUnder: (config: WebConfig) => RequestListener,
  log: Logger,
): Promise<WebServer> {
  const { loadWebConfig, protectionLost, weaknessOf } = await import("./config.ts");
  const watched = watchFiles(() => reload());
  let current: { readonly config: WebConfig; readonly stop: () => void } | undefined;
  let isClosed = false;

  async function apply(): Promise<boolean> {
    const config = await loadWebConfig(path, watched.add);
    if (isClosed || isDeepStrictEqual(config, current?.config)) return false;
    const lost = current && protectionLost(current.config, config);
    if (lost) throw new Error(`${path} would switch off ${lost}, which takes a restart.`);
    const weakness = weaknessOf(config);
    if (weakness) log.warn(`${path} ${weakness}.`);
    // A new listener, so that no connection or TLS session outlives the rules that let it in.
    current?.stop();
    current = { config, stop: await listen(address, routesUnder(config), config.tls, log) };
    if (isClosed) current.stop();
    return true;
  }

  const reload = inTurn(async () => {
    try {
      if (current && (await apply())) log.info(`Reloaded the web config ${path}.`);
    } catch (error) {
      log.error(`Keeping the last good web config. ${messageOf(error)}`);
    }
  });

  watched.add(path);
  await apply();
  return {
    reload,
    close(): void {
      isClosed = true;
      watched.keepOnly([]);
      current?.stop();
    },
  };
}

export async function startWebServer(
  address: ListenAddress,
  { webConfigFile, webTokenFile }: ProtectionFiles,
  site: Site,
  log: Logger,
): Promise<WebServer> {
  const checkToken = webTokenFile === undefined ? undefined : createTokenCheck(webTokenFile, log);
  const routesUnder = (config: WebConfig): RequestListener =>
    createRoutes(site, { guard: createGuard(config, checkToken), headers: config.headers }, log);
  if (webConfigFile !== undefined) return followWebConfig(address, webConfigFile, routesUnder, log);
  return { reload: async () => {}, close: await listen(address, routesUnder(NO_WEB_CONFIG), undefined, log) };
}
