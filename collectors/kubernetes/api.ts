// List and watch, over our own HTTP client. Of @kubernetes/client-node we use only its types and its kubeconfig reader.
// Its watch drops a line that it cannot parse and waits for ever on a silent connection, so stale data would pass for
// current. It also hides Retry-After and the server's message, and takes neither HTTPS_PROXY nor --tls.ca-file.

import type { IncomingMessage } from "node:http";
import type { KubernetesListObject, KubernetesObject, V1Status } from "@kubernetes/client-node";
import { attempt } from "../../lib/attempt.ts";
import { messageOf } from "../../lib/errors.ts";
import { exchange, type ReplyReader, readBody } from "../../lib/http/exchange.ts";
import type { Credentials } from "./credentials.ts";

const MAX_REPLY_BYTES = 64 * 2 ** 20;
const MAX_STATUS_BYTES = 2 ** 20;
const PAGE_SIZE = 250;
/** The status of an ApiError for a reply that says 200, and is not what an API server sends. */
export const BAD_GATEWAY = 502;

export interface Selection {
  /** As RBAC names it, with the namespace where there is one: `configmaps in kube-system`. */
  readonly resource: string;
  readonly path: string;
  readonly fieldSelector?: string;
}

const EVENT_TYPES = ["ADDED", "MODIFIED", "DELETED", "BOOKMARK"] as const;

export interface WatchEvent {
  readonly type: (typeof EVENT_TYPES)[number];
  readonly object: KubernetesObject;
}

export interface Watcher {
  onOpen(): void;
  onEvent(event: WatchEvent): void;
}

export interface Api {
  /** Hands over one page at a time, and gives the version to watch from. */
  list(
    selection: Selection,
    onPage: (items: readonly KubernetesObject[]) => void,
    signal: AbortSignal,
  ): Promise<string>;
  /** Resolves when the server ends the watch. */
  watch(selection: Selection, version: string, watcher: Watcher, signal: AbortSignal): Promise<void>;
}

export interface ApiTimeouts {
  readonly replyMs: number;
  /** A healthy server sends a bookmark about once a minute. */
  readonly silenceMs: number;
}

const API_TIMEOUTS: ApiTimeouts = { replyMs: 15_000, silenceMs: 150_000 };

export class ApiError extends Error {
  readonly status: number;
  readonly retryAfterMs: number;

  constructor(message: string, status: number, retryAfterMs: number) {
    super(message);
    this.status = status;
    this.retryAfterMs = retryAfterMs;
  }
}

export function parseObject<T>(text: string): Partial<T> {
  return attempt(() => JSON.parse(text)) ?? {};
}

/** Seconds, or an HTTP date. */
function retryAfterMs(header: string | undefined): number {
  const milliseconds = /^\d+$/.test(header ?? "") ? Number(header) * 1000 : Date.parse(header ?? "") - Date.now();
  return milliseconds > 0 ? milliseconds : 0;
}

export function refusal(action: string, code: number, status: V1Status, retryAfter?: string): ApiError {
  const reason = String(status.message ?? "no reason given").slice(0, 300);
  const user = /User ("[^"]+") cannot/.exec(reason)?.[1];
  let message = `The Kubernetes API answered ${code} to ${action}: ${JSON.stringify(reason)}.`;
  if (code === 401) message = "The Kubernetes API rejected our credentials (401). Check the token or certificate.";
  if (code === 403 && user) message = `Missing permission: ${action}. Grant it to ${user}.`;
  return new ApiError(message, code, retryAfterMs(retryAfter ?? status.details?.retryAfterSeconds?.toString()));
}

/** Ends with the unfinished line, as soon as it is clear that no event will come of it. */
async function* linesOf(reply: IncomingMessage): AsyncGenerator<string> {
  let pending = "";
  for await (const chunk of reply.setEncoding("utf8") as AsyncIterable<string>) {
    const lines = chunk.split("\n");
    lines[0] = pending + lines[0];
    pending = lines.pop() ?? "";
    yield* lines.filter((line) => line.trim());
    if (pending.length > MAX_REPLY_BYTES || /^\s*[^\s{]/.test(pending)) break;
  }
  if (pending.trim()) yield pending;
}

function isNamed(object: KubernetesObject | undefined): boolean {
  return typeof object?.metadata?.name === "string";
}

/** Hands on one line of a watch, or gives what is wrong with it. */
function deliver(line: string, action: string, watcher: Watcher): ApiError | undefined {
  const { type, object } = parseObject<WatchEvent | { type: "ERROR"; object: V1Status }>(line);
  if (type === "ERROR" && object) return refusal(action, (object as V1Status).code ?? 500, object as V1Status);
  const known = EVENT_TYPES.find((name) => name === type);
  const isWhole = known === "BOOKMARK" ? object?.metadata?.resourceVersion : isNamed(object);
  const noEvent = (cause: string): ApiError =>
    new ApiError(`The reply to ${action} is not a Kubernetes event${cause}`, BAD_GATEWAY, 0);
  if (!known || !object || !isWhole) return noEvent(". A proxy may be answering for the API server.");
  try {
    watcher.onEvent({ type: known, object });
    return undefined;
  } catch (error) {
    // Thrown on, it would pass for a cut connection, and the event would be lost unnoticed.
    return noEvent(` that can be read: ${messageOf(error)}.`);
  }
}

export function createApi(credentials: Credentials, caFile: string | undefined, timeouts = API_TIMEOUTS): Api {
  /** A refusal is handed through `exchange` as a value, so that it is not taken for a fault of the connection. */
  async function get<T>(
    action: string,
    { path, fieldSelector }: Selection,
    query: Record<string, string>,
    signal: AbortSignal,
    read: ReplyReader<T | ApiError>,
  ): Promise<T> {
    const { server, headers, ...access } = await credentials.access();
    const url = new URL(`${server.replace(/\/+$/, "")}${path}`);
    url.search = new URLSearchParams({ ...(fieldSelector && { fieldSelector }), ...query }).toString();
    const options = { ...access, caFile, signal, headers: { ...headers, accept: "application/json" } };
    const result = await exchange(url, { ...options, timeoutMs: timeouts.replyMs }, async (reply, allow) => {
      if (reply.statusCode === 200) return read(reply, allow);
      const status = parseObject<V1Status>(await readBody(reply, MAX_STATUS_BYTES));
      return refusal(action, reply.statusCode ?? 0, status, reply.headers["retry-after"]);
    });
    if (!(result instanceof ApiError)) return result;
    if (result.status === 401) credentials.forget();
    throw result;
  }

  return {
    async list(selection, onPage, signal) {
      // Version 0 is served from the API server's cache, which spares etcd a search of every pod but cannot page.
      let query: Record<string, string> = selection.fieldSelector
        ? { resourceVersion: "0" }
        : { limit: `${PAGE_SIZE}` };
      for (;;) {
        const metadata = await get(`list ${selection.resource}`, selection, query, signal, async (reply) => {
          type Page = KubernetesListObject<KubernetesObject> & { metadata: { continue?: string } };
          const page = parseObject<Page>(await readBody(reply, MAX_REPLY_BYTES));
          const items = page.items === null ? [] : page.items;
          if (!Array.isArray(items) || !items.every(isNamed) || typeof page.metadata !== "object" || !page.metadata)
            throw new Error("the reply is not a Kubernetes list");
          onPage(items);
          return page.metadata;
        });
        if (!metadata.continue) return metadata.resourceVersion ?? "";
        if (metadata.continue === query.continue) throw new Error(`The list of ${selection.resource} never ends.`);
        query = { limit: `${PAGE_SIZE}`, continue: metadata.continue };
      }
    },

    watch(selection, resourceVersion, watcher, signal) {
      const action = `watch ${selection.resource}`;
      // Five to ten minutes, so that the nodes of a cluster do not all come back together.
      const timeoutSeconds = `${Math.round(300 * (1 + Math.random()))}`;
      const query = { watch: "true", allowWatchBookmarks: "true", resourceVersion, timeoutSeconds };
      return get<undefined>(action, selection, query, signal, async (reply, allow) => {
        allow(timeouts.silenceMs);
        watcher.onOpen();
        for await (const line of linesOf(reply)) {
          allow(timeouts.silenceMs);
          const fault = deliver(line, action, watcher);
          if (fault) return fault;
        }
        return undefined;
      });
    },
  };
}
