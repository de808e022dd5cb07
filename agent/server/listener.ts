import { createServer, type RequestListener, type Server } from "node:http";
import { createServer as createTlsServer } from "node:https";
import type { AddressInfo, Socket } from "node:net";
import { codeOf, InputError, messageOf } from "../../lib/errors.ts";
import type { ListenAddress } from "../../lib/input/values.ts";
import { createFaultLog, type Logger } from "../../lib/log.ts";
import { endpointName } from "../report/containers.ts";
import type { WebConfig } from "./config.ts";

const MAX_CONNECTIONS = 128;
const REQUEST_MS = 10_000;
const SILENCE_MS = 30_000;
const RETRY_MS = 2000;
const FAREWELL_MS = 1000;

/** Faults that pass by themselves: the last agent is still stopping, or the address is still to be assigned. */
const PASSING: Readonly<Record<string, string>> = {
  EADDRINUSE: "another program has that port",
  EADDRNOTAVAIL: "this node has no such address",
};

/** At the limit, the client with most connections loses its oldest. Refusing the newest would shut out the scraper. */
function limitConnections(server: Server): ReadonlyMap<Socket, string> {
  const clients = new Map<Socket, string>();
  server.on("connection", (socket: Socket) => {
    clients.set(socket, socket.remoteAddress ?? "");
    socket.once("close", () => clients.delete(socket));
    if (clients.size <= MAX_CONNECTIONS) return;
    const counts = new Map<string, number>();
    for (const client of clients.values()) counts.set(client, (counts.get(client) ?? 0) + 1);
    const most = Math.max(...counts.values());
    const [oldest = socket] = [...clients].find(([, client]) => counts.get(client) === most) ?? [];
    clients.delete(oldest);
    oldest.destroy();
  });
  return clients;
}

function serverFor(handler: RequestListener, tls: WebConfig["tls"]): Server {
  const limits = { headersTimeout: REQUEST_MS, requestTimeout: REQUEST_MS, connectionsCheckingInterval: 2000 };
  if (!tls) return createServer(limits, handler).setTimeout(SILENCE_MS);
  const handshake = { requestCert: tls.clients.requested, rejectUnauthorized: false, handshakeTimeout: REQUEST_MS };
  return createTlsServer({ ...limits, ...tls.context, ...handshake }, handler).setTimeout(SILENCE_MS);
}

/** Listens as soon as it can, and gives the function that stops it. Throws if it never could. */
export async function listen(
  address: ListenAddress,
  handler: RequestListener,
  tls: WebConfig["tls"],
  log: Logger,
): Promise<() => void> {
  const server = serverFor(handler, tls);
  const connections = limitConnections(server);
  const listening = createFaultLog(log, "The listen address is free again.");
  const attempt = (): unknown => server.listen({ host: address.host || undefined, port: address.port });
  let retry: NodeJS.Timeout | undefined;
  let hasStarted = false;

  await new Promise<void>((resolve, reject) => {
    server.on("listening", () => {
      const bound = server.address() as AddressInfo;
      listening.holds();
      log.info(`Listening on ${tls ? "https" : "http"}://${endpointName(bound)}`);
      resolve();
    });
    server.on("error", (error) => {
      const passing = PASSING[codeOf(error) ?? ""];
      const problem = `Cannot listen on ${endpointName({ address: address.host, port: address.port })}: ${passing ?? messageOf(error)}.`;
      if (!passing && !hasStarted) return reject(new InputError(`${problem} Check --web.listen-address.`));
      listening.fails(`${problem} Trying again until it works; --web.listen-address chooses another.`);
      if (!server.listening) retry = setTimeout(attempt, RETRY_MS);
      resolve();
    });
    attempt();
  });
  hasStarted = true;

  return () => {
    clearTimeout(retry);
    server.close();
    setTimeout(() => {
      for (const socket of connections.keys()) socket.destroy();
    }, FAREWELL_MS).unref();
  };
}
