import { messageOf } from "../../lib/errors.ts";
import type { Logger } from "../../lib/log.ts";
import { inTurn, watchFiles } from "../../lib/watch-files.ts";
import { loadPolicy } from "../audit/load-policy.ts";
import type { Policy } from "../policy/policy.ts";
import type { AgentSettings } from "./settings.ts";

export interface LivePolicy {
  current(): { readonly policy: Policy; readonly lastReloadSuccessful: boolean };
  reload(): Promise<void>;
  close(): void;
}

/** A bad policy is an error at the start. Later, the last good one stays in force. */
export async function followPolicy(
  source: AgentSettings["policy"],
  log: Logger,
  reloaded: () => void,
): Promise<LivePolicy> {
  let policy: Policy | undefined;
  let lastReloadSuccessful = true;
  const watched = watchFiles(() => reload());

  /** A file is watched before it is read, so that an edit meanwhile is not missed, nor the arrival of a missing one. */
  async function load(): Promise<Policy> {
    const used: string[] = [];
    const onFile = (path: string): void => {
      used.push(path);
      watched.add(path);
    };
    const loaded = await loadPolicy({ ...source, onFile });
    watched.keepOnly(used);
    return loaded;
  }

  const reload = inTurn(async () => {
    try {
      const isReload = policy !== undefined && source.file !== undefined;
      policy = await load();
      lastReloadSuccessful = true;
      if (isReload) log.info({ event: "policy", hash: policy.hash }, `Reloaded the policy ${source.file}.`);
    } catch (error) {
      lastReloadSuccessful = false;
      log.error({ event: "policy" }, `Keeping the last good policy. ${messageOf(error)}`);
    }
    reloaded();
  });

  const close = (): void => watched.keepOnly([]);
  const first = await load();
  policy ??= first;
  return { current: () => ({ policy: policy ?? first, lastReloadSuccessful }), reload, close };
}
