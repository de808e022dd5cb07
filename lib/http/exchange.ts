// The one HTTP client, for the Kubernetes API, Prometheus and Alertmanager. Node's own parser does the HTTP, over a
// socket that connect.ts opens. `fetch` would not do:
// - On Node 20 it has no option for a proxy, a CA or a client certificate, and ours may change between two requests.
// - Its parser is WebAssembly, which Node leaves out under --jitless, where the launcher may have to run it.
// - It does not give the certificate that it refused. We name its issuer, which shows at once that a proxy intercepts TLS.
// The proxy agents on npm would replace only the tunnel: NO_PROXY with CIDRs, which clusters rely on, would still be ours.
import { once } from "node:events";
import http, { type IncomingMessage } from "node:http";
import { codeOf, InputError, messageOf } from "../errors.ts";
import { type ConnectOptions, connect, proxyHeaders } from "./connect.ts";
import { basicAuthorization, proxyFor } from "./proxy.ts";

const CAUSES: Readonly<Record<string, string>> = {
  ECONNREFUSED: "the connection was refused",
  ECONNRESET: "the connection was cut",
  EPIPE: "the connection was cut",
  ENOTFOUND: "the name does not resolve",
  EAI_AGAIN: "the name could not be looked up",
  ENETUNREACH: "there is no route to it",
  EHOSTUNREACH: "there is no route to it",
  ERR_SSL_WRONG_VERSION_NUMBER: "it does not speak TLS",
  ERR_SSL_PACKET_LENGTH_TOO_LONG: "it does not speak TLS",
  HPE_INVALID_CONSTANT: "it does not speak HTTP",
};

export interface ExchangeOptions extends Omit<ConnectOptions, "signal"> {
  readonly method?: string | undefined;
  readonly headers?: Readonly<Record<string, string>> | undefined;
  readonly body?: string | undefined;
  /** In place of the environment's. */
  readonly proxy?: URL | undefined;
  /** For the whole exchange, unless `allow` extends it. */
  readonly timeoutMs: number;
  readonly signal?: AbortSignal | undefined;
}

/** `allow` sets a new deadline, counted from now. */
export type ReplyReader<T> = (reply: IncomingMessage, allow: (milliseconds: number) => void) => Promise<T>;

/** No whole reply came. The message holds no password. */
export class ConnectionError extends Error {
  readonly timedOut: boolean;

  constructor(message: string, timedOut: boolean) {
    super(message);
    this.timedOut = timedOut;
  }
}

async function send(
  url: URL,
  proxy: URL | undefined,
  options: ExchangeOptions & ConnectOptions,
): Promise<IncomingMessage> {
  const socket = await connect(url, proxy, options);
  const isRelayed = proxy !== undefined && url.protocol === "http:";
  const authorization = basicAuthorization(url);
  const request = http.request({
    method: options.method ?? "GET",
    path: `${isRelayed ? url.origin : ""}${url.pathname}${url.search}`,
    headers: {
      host: url.host,
      "user-agent": "portscope",
      ...(authorization && { authorization }),
      ...(isRelayed && proxyHeaders(proxy)),
      ...options.headers,
    },
    createConnection: () => socket,
  });
  // Once the reply has begun, its reader sees the error.
  request.on("error", () => {});
  const [reply] = await once(request.end(options.body), "response");
  return reply;
}

/** One request on a connection of its own, which is closed when `read` is done. Redirects are not followed. */
export async function exchange<T>(url: URL, options: ExchangeOptions, read: ReplyReader<T>): Promise<T> {
  const proxy = options.proxy ?? proxyFor(url);
  const connection = new AbortController();
  const close = (): void => connection.abort();
  let timeout: string | undefined;
  let timer: NodeJS.Timeout | undefined;
  const allow = (milliseconds: number): void => {
    clearTimeout(timer);
    timer = setTimeout(() => {
      timeout = `no answer within ${milliseconds / 1000} s`;
      close();
    }, milliseconds);
  };
  options.signal?.throwIfAborted();
  options.signal?.addEventListener("abort", close);
  allow(options.timeoutMs);
  try {
    const result = await read(await send(url, proxy, { ...options, signal: connection.signal }), allow);
    // A reply with no stated length seems to end when we cut it off.
    connection.signal.throwIfAborted();
    return result;
  } catch (error) {
    if (error instanceof InputError) throw error;
    const cause = timeout ?? CAUSES[codeOf(error) ?? ""] ?? (messageOf(error).trim() || codeOf(error));
    const route = proxy === undefined ? "" : ` through the proxy ${proxy.host}`;
    throw new ConnectionError(`The request to ${url.origin}${route} failed: ${cause}.`, timeout !== undefined);
  } finally {
    clearTimeout(timer);
    options.signal?.removeEventListener("abort", close);
    close();
  }
}

export async function readBody(reply: IncomingMessage, maxBytes: number): Promise<string> {
  const chunks: Buffer[] = [];
  let length = 0;
  for await (const chunk of reply as AsyncIterable<Buffer>) {
    length += chunk.length;
    if (length > maxBytes) throw new Error(`the reply is larger than ${maxBytes / 2 ** 20} MiB`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks).toString();
}
