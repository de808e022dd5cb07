import type { X509Certificate } from "node:crypto";
import type { IncomingMessage } from "node:http";
import { isIP } from "node:net";
import type { TLSSocket } from "node:tls";
import type { TokenCheck } from "./bearer-token.ts";
import type { ClientRules, WebConfig } from "./config.ts";
import { createPasswordCheck } from "./passwords.ts";

export interface Refusal {
  readonly status: number;
  readonly message: string;
  readonly headers?: Readonly<Record<string, string>>;
}

/** How much a request that is let in may see. */
export type Visibility = "everything" | "totals";

export type Guard = (request: IncomingMessage) => Promise<Refusal | Visibility>;

const TOO_MANY: Refusal = { status: 429, message: "Too many requests.", headers: { "Retry-After": "1" } };
const LOG_IN: Refusal = {
  status: 401,
  message: "A valid user name and password are needed.",
  headers: { "WWW-Authenticate": 'Basic realm="portscope", charset="UTF-8"' },
};
const WRONG_TOKEN: Refusal = {
  status: 401,
  message: "The bearer token is wrong.",
  headers: { "WWW-Authenticate": 'Bearer realm="portscope", error="invalid_token"' },
};

function hasName(certificate: X509Certificate, name: string): boolean {
  if (isIP(name)) return certificate.checkIP(name) !== undefined;
  // Node escapes any comma within a name, so this split cannot be fooled.
  const names = certificate.subjectAltName?.split(", ") ?? [];
  return ["DNS", "email", "URI"].some((type) => names.includes(`${type}:${name}`));
}

/** Checked for each request, not in the handshake, since the kubelet's probes have no certificate to show. */
function certificateProblem(socket: TLSSocket, { required, verified, allowedNames }: ClientRules): string | undefined {
  // `authorized` alone will not do: it is true on a resumed TLS 1.3 session that never showed a certificate.
  const certificate = socket.getPeerX509Certificate();
  if (!certificate) return required ? "A client certificate is needed." : undefined;
  if (verified && !socket.authorized) return `The client certificate is not trusted: ${socket.authorizationError}.`;
  if (allowedNames?.some((name) => hasName(certificate, name)) === false) {
    return "The client certificate has none of the names in client_allowed_sans.";
  }
  return undefined;
}

function createTokenBucket({ intervalMs, burst }: NonNullable<WebConfig["rateLimit"]>): () => boolean {
  let tokens = burst;
  let counted = performance.now();
  return () => {
    const now = performance.now();
    tokens = Math.min(burst, tokens + (now - counted) / intervalMs);
    counted = now;
    if (tokens < 1) return false;
    tokens--;
    return true;
  };
}

/**
 * The bearer token gives access to the details. It replaces a password, which uses the same header, but no other check.
 */
export function createGuard({ tls, users, rateLimit }: WebConfig, checkToken: TokenCheck | undefined): Guard {
  const checkPassword = createPasswordCheck(users);
  // Each kind of client has its own rate limit, checked last, so that an anonymous one cannot use up the scraper's.
  const allowances = rateLimit && { everything: createTokenBucket(rateLimit), totals: createTokenBucket(rateLimit) };
  return async ({ socket, headers }) => {
    const problem = tls?.clients.requested ? certificateProblem(socket as TLSSocket, tls.clients) : undefined;
    if (problem) return { status: 403, message: problem };
    const token = checkToken?.(headers.authorization);
    if (token === "wrong") return WRONG_TOKEN;
    if (token !== "right" && users.size > 0) {
      const login = await checkPassword(headers.authorization, socket.remoteAddress ?? "");
      if (login !== "accepted") return login === "busy" ? TOO_MANY : LOG_IN;
    }
    const access = token === "none" ? "totals" : "everything";
    return allowances?.[access]() === false ? TOO_MANY : access;
  };
}
