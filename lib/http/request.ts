import { unescape as percentDecoded } from "node:querystring";
import { withoutSecrets, wordWithoutCredentials } from "../credentials.ts";
import { InputError } from "../errors.ts";
import { type ExchangeOptions, exchange, readBody } from "./exchange.ts";
import { basicAuthorization, proxyFor } from "./proxy.ts";

const DEFAULT_TIMEOUT_MS = 30_000;
/** A shorter value in a query or a header is a setting, and would be found all over a reply. */
const SHORTEST_TOKEN = 6;
const MAX_REPLY_BYTES = 64 * 2 ** 20;

export type RequestOptions = Partial<
  Pick<ExchangeOptions, "method" | "headers" | "body" | "caFile" | "cert" | "key" | "timeoutMs" | "signal">
>;

export interface Reply {
  readonly status: number;
  /** Unless it is the JSON of a success, without the request's credentials, so that a message may quote it. */
  readonly body: string;
  /** The server's time, to the second, from its Date header. */
  readonly date: number | undefined;
}

function secretsSent(target: URL, { headers = {} }: RequestOptions): string[] {
  const passwords = [target, proxyFor(target)].flatMap((url) =>
    url ? [url.password || url.username, basicAuthorization(url)?.slice("Basic ".length) ?? ""] : [],
  );
  const tokens = [
    ...target.search.split(/[?&]/).map((pair) => pair.slice(pair.indexOf("=") + 1)),
    ...Object.entries(headers).flatMap(([name, value]) => (/^content-/i.test(name) ? [] : value.replace(/^\w+ +/, ""))),
  ].filter(({ length }) => length >= SHORTEST_TOKEN);
  return [...passwords, ...tokens].flatMap((secret) => [secret, percentDecoded(secret)]);
}

/**
 * Any status is a reply. A user and password in the URL are sent as basic authentication. Throws an InputError for a
 * bad URL, proxy or CA file, and a ConnectionError when no reply came.
 */
export async function request(url: string | URL, options: RequestOptions = {}): Promise<Reply> {
  const target = URL.canParse(String(url)) ? new URL(url) : undefined;
  if (target === undefined || !/^https?:$/.test(target.protocol)) {
    throw new InputError(
      `${wordWithoutCredentials(String(url)).replace("***@", "")} is not an http:// or https:// URL.`,
    );
  }
  return exchange(target, { ...options, timeoutMs: options.timeoutMs ?? DEFAULT_TIMEOUT_MS }, async (reply) => {
    const status = reply.statusCode ?? 0;
    const body = await readBody(reply, MAX_REPLY_BYTES);
    const isData = status === 200 && body.trimStart().startsWith("{");
    return {
      status,
      date: Date.parse(reply.headers.date ?? "") || undefined,
      body: isData ? body : withoutSecrets(body, secretsSent(target, options)),
    };
  });
}
