import { once } from "node:events";
import http, { type IncomingMessage } from "node:http";
import net, { type Socket } from "node:net";
import tls, { type PeerCertificate, type TLSSocket } from "node:tls";
import { basicAuthorization, hostOf, portOf } from "./proxy.ts";
import { secureContextFor, type TlsSettings } from "./trust.ts";

const KEEP_ALIVE_MS = 30_000;
const UNTRUSTED =
  /^(UNABLE_TO_(GET_ISSUER_CERT|VERIFY_LEAF)|SELF_SIGNED_CERT|DEPTH_ZERO_SELF|CERT_(UNTRUSTED|SIGNATURE))/;

export interface ConnectOptions extends TlsSettings {
  /** The name that the certificate must have, if not the URL's host. */
  readonly serverName?: string | undefined;
  /** Ends the connection, at any stage. */
  readonly signal: AbortSignal;
}

export function proxyHeaders(proxy: URL): Record<string, string> {
  const authorization = basicAuthorization(proxy);
  return authorization === undefined ? {} : { "proxy-authorization": authorization };
}

function bound<T extends Socket>(socket: T, signal: AbortSignal): T {
  const abort = (): void => void socket.destroy(signal.reason);
  signal.addEventListener("abort", abort, { once: true });
  socket.once("close", () => signal.removeEventListener("abort", abort));
  // Each stage listens for itself; an error between two of them must not end the process.
  socket.on("error", () => {});
  return socket;
}

function issuerOf(certificate: Partial<PeerCertificate>): string {
  const parts = Object.entries(certificate.issuer ?? {}).map(([name, value]) => `${name}=${value}`);
  return JSON.stringify(parts.join(", "));
}

function refusal(code: string, certificate: Partial<PeerCertificate>, name: string): Error {
  const subject = `the certificate of ${name}, issued by ${issuerOf(certificate)},`;
  if (UNTRUSTED.test(code)) {
    return new Error(`${subject} is not trusted. If that issuer is yours, give its certificate with --tls.ca-file`);
  }
  if (code === "ERR_TLS_CERT_ALTNAME_INVALID") {
    return new Error(`${subject} is for other names (${JSON.stringify(certificate.subjectaltname ?? "")})`);
  }
  return new Error(`${subject} is not valid (${code})`);
}

async function secure(plain: Socket, name: string, options: ConnectOptions): Promise<TLSSocket> {
  const socket = tls.connect({
    socket: plain,
    host: name,
    servername: net.isIP(name) ? undefined : name,
    secureContext: secureContextFor(options),
    // Stated, so that NODE_TLS_REJECT_UNAUTHORIZED cannot turn it off.
    rejectUnauthorized: true,
  });
  // Node's own listener destroys a socket that it refuses, and the certificate with it.
  let certificate: Partial<PeerCertificate> = {};
  socket.prependOnceListener("secure", () => {
    certificate = socket.getPeerCertificate();
  });
  try {
    await once(bound(socket, options.signal), "secureConnect");
    return socket;
  } catch (error) {
    throw socket.authorizationError ? refusal(String(socket.authorizationError), certificate, name) : error;
  }
}

async function dial(url: URL, options: ConnectOptions): Promise<Socket> {
  options.signal.throwIfAborted();
  const socket = bound(net.connect({ host: hostOf(url), port: portOf(url) }), options.signal);
  await once(socket, "connect");
  socket.setKeepAlive(true, KEEP_ALIVE_MS);
  return url.protocol === "https:" ? secure(socket, options.serverName ?? hostOf(url), options) : socket;
}

async function tunnel(socket: Socket, proxy: URL, target: URL): Promise<void> {
  const authority = `${target.hostname}:${portOf(target)}`;
  const request = http.request({
    method: "CONNECT",
    path: authority,
    headers: { host: authority, connection: "keep-alive", ...proxyHeaders(proxy) },
    createConnection: () => socket,
  });
  const [{ statusCode = 0 }] = (await once(request.end(), "connect")) as [IncomingMessage];
  if (statusCode >= 200 && statusCode < 300) return;
  const remedy =
    statusCode === 407 ? "Check the user and password in its URL" : "NO_PROXY lists hosts to reach directly";
  throw new Error(`the proxy answered ${statusCode}. ${remedy}`);
}

/**
 * A socket to send one request on: verified if `target` is https, and to the proxy itself for plain http. The caller
 * aborts the signal when it is done, or when this throws.
 */
export async function connect(target: URL, proxy: URL | undefined, options: ConnectOptions): Promise<Socket> {
  if (proxy === undefined) return dial(target, options);
  const socket = await dial(proxy, { caFile: options.caFile, signal: options.signal });
  if (target.protocol !== "https:") return socket;
  await tunnel(socket, proxy, target);
  return secure(socket, options.serverName ?? hostOf(target), options);
}
