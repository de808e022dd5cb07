// What an informer does. The one in @kubernetes/client-node keeps every object whole, on every node: memory would grow
// with the cluster, and pods' environments would be held. It also stops at the first error, reconnects with no back-off,
// and cannot say how old its data is, which a report must.
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import type { KubernetesObject } from "@kubernetes/client-node";
import { messageOf } from "../../lib/errors.ts";
import { ConnectionError } from "../../lib/http/exchange.ts";
import { type Api, ApiError, BAD_GATEWAY, type Selection, type WatchEvent } from "./api.ts";

const GONE = 410;
const TOO_MANY_REQUESTS = 429;
const UNAVAILABLE = 503;
/** These, and a server that is away, say nothing against the version that we hold: the watch resumes with no new list. */
const RESUMABLE = [401, 403, TOO_MANY_REQUESTS, UNAVAILABLE];
const MAX_RETRY_AFTER_MS = 300_000;
const SINGLE_PASS = { attempts: 3, maxWaitMs: 5000 };

export interface Pacing {
  readonly maxStartMs: number;
  readonly minBackOffMs: number;
  readonly maxBackOffMs: number;
  /** A watch that ends sooner, with no event, has watched nothing. */
  readonly shortestWatchMs: number;
  /** Watches that bring nothing for this long, not even a bookmark, may be held back on the way: a list checks them. */
  readonly longestQuietMs: number;
}

export const PACING: Pacing = {
  maxStartMs: 2000,
  minBackOffMs: 1000,
  maxBackOffMs: 30_000,
  shortestWatchMs: 5000,
  longestQuietMs: 280_000,
};

export interface WatchedResource<T> extends Selection {
  /** What to keep of an object, or undefined for nothing. */
  reduce(object: KubernetesObject): T | undefined;
}

export interface MirrorState<T> {
  /** Sorted by namespace and name, and the same array until one changes. Undefined before the first list. */
  readonly items: T[] | undefined;
  readonly problem: string | undefined;
  /** When the items were last known to be current. */
  readonly currentAt: number;
}

/** A local copy of some API objects. Neither `refresh` nor `follow` rejects: a failure shows in the state. */
export interface Mirror<T> {
  state(): MirrorState<T>;
  /** One list. */
  refresh(): Promise<void>;
  /** Lists, then watches until it is closed. Resolves when the first list has come or failed. */
  follow(): Promise<void>;
  close(): void;
}

/** Doubles with each failure, and varies by half either way. */
export function backOffMs(failures: number, { minBackOffMs, maxBackOffMs }: Pacing): number {
  return Math.min(minBackOffMs * 2 ** failures, maxBackOffMs) * (0.5 + Math.random());
}

function keyOf({ metadata }: KubernetesObject): string {
  return `${metadata?.namespace ?? ""}/${metadata?.name}`;
}

export function createMirror<T>(api: Api, source: WatchedResource<T>, pacing = PACING): Mirror<T> {
  const closing = new AbortController();
  const { signal } = closing;
  const pause = (milliseconds: number): Promise<void> => sleep(milliseconds, undefined, { signal }).catch(() => {});
  let objects: Map<string, T> | undefined;
  let sorted: T[] | undefined;
  let version: string | undefined;
  let problem: string | undefined = `The Kubernetes API has not yet listed ${source.resource}.`;
  /** What was wrong with a watch that opened. Neither a list nor the next 200 ends it, but only a watch that works. */
  let watchFault: string | undefined;
  let currentAt = 0;
  /** When the last list or event came, by `performance.now()`. */
  let heardAt = 0;

  async function list(): Promise<string> {
    const listed = new Map<string, T>();
    const keep = (object: KubernetesObject): void => {
      const item = source.reduce(object);
      if (item !== undefined) listed.set(keyOf(object), item);
    };
    const listedVersion = await api.list(source, (items) => items.forEach(keep), signal);
    if (!isDeepStrictEqual(listed, objects)) [objects, sorted] = [listed, undefined];
    [problem, currentAt, heardAt] = [undefined, Date.now(), performance.now()];
    return listedVersion;
  }

  function apply({ type, object }: WatchEvent): void {
    const key = keyOf(object);
    const item = type === "ADDED" || type === "MODIFIED" ? source.reduce(object) : undefined;
    if (type !== "BOOKMARK" && !isDeepStrictEqual(item, objects?.get(key))) {
      if (item === undefined) objects?.delete(key);
      else objects?.set(key, item);
      sorted = undefined;
    }
    version = object.metadata?.resourceVersion ?? version;
    [currentAt, heardAt] = [Date.now(), performance.now()];
  }

  /** A watch that worked and was then cut, or fell silent, is no failure: the next attempt tells. */
  async function watch(from: string): Promise<void> {
    let trial: NodeJS.Timeout | undefined;
    let hasWorked = false;
    const works = (): void => {
      [hasWorked, watchFault] = [true, undefined];
    };
    const onOpen = (): void => {
      trial = setTimeout(works, pacing.shortestWatchMs);
      problem = undefined;
    };
    const onEvent = (event: WatchEvent): void => {
      apply(event);
      works();
    };
    try {
      await api.watch(source, from, { onOpen, onEvent }, signal);
    } catch (error) {
      if (trial && error instanceof ApiError && error.status === BAD_GATEWAY) watchFault = error.message;
      if (!trial || !(error instanceof ConnectionError)) throw error;
      if (error.timedOut) return;
    } finally {
      clearTimeout(trial);
    }
    if (!hasWorked) {
      watchFault = `The reply to watch ${source.resource} ended at once, with no event.`;
      throw new ApiError(watchFault, UNAVAILABLE, 0);
    }
    currentAt = Date.now();
  }

  async function keepCurrent(onFirstAttempt: () => void): Promise<void> {
    await pause(Math.random() * pacing.maxStartMs);
    for (let failures = 0; !signal.aborted; failures++) {
      const started = performance.now();
      let retryAfterMs = 0;
      try {
        version ??= await list();
        onFirstAttempt();
        await watch(version);
        if (performance.now() - heardAt > pacing.longestQuietMs) version = undefined;
      } catch (error) {
        const status = error instanceof ApiError ? error.status : 0;
        // An expired version is routine, unless a new list does not cure it.
        if (status !== GONE || failures > 1) problem = messageOf(error);
        if (error instanceof ApiError && !RESUMABLE.includes(status)) version = undefined;
        if (error instanceof ApiError) retryAfterMs = Math.min(error.retryAfterMs, MAX_RETRY_AFTER_MS);
        onFirstAttempt();
      }
      if (performance.now() - started > pacing.maxBackOffMs) failures = 0;
      await pause(retryAfterMs + backOffMs(failures, pacing));
    }
    onFirstAttempt();
  }

  return {
    state() {
      sorted ??= objects && [...objects].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, item]) => item);
      return { items: sorted, problem: problem ?? watchFault, currentAt };
    },
    async refresh() {
      for (let attempt = 1; attempt <= SINGLE_PASS.attempts; attempt++) {
        try {
          await list();
          return;
        } catch (error) {
          problem = messageOf(error);
          const isBusy = error instanceof ApiError && error.status === TOO_MANY_REQUESTS;
          if (!isBusy || error.retryAfterMs > SINGLE_PASS.maxWaitMs || attempt === SINGLE_PASS.attempts) return;
          await pause(error.retryAfterMs || pacing.minBackOffMs);
        }
      }
    },
    follow: () => new Promise((resolve) => void keepCurrent(resolve)),
    close: () => closing.abort(),
  };
}
