// intercepting-proxy.mjs CERT KEY UPSTREAM_CA USER:PASSWORD
// A corporate proxy on loopback: it ends each tunnel's TLS under its own certificate. Prints its port, then each request.
import { readFileSync } from "node:fs";
import http from "node:http";
import tls from "node:tls";

const [cert, key, ca] = process.argv.slice(2, 5).map((path) => readFileSync(path));
const expected = `Basic ${Buffer.from(process.argv[5]).toString("base64")}`;
const isAuthorized = (request) => request.headers["proxy-authorization"] === expected;

const server = http.createServer((request, response) => {
  console.log(`${request.method} ${request.url}`);
  if (!isAuthorized(request)) return response.writeHead(407).end();
  const relayed = http.request(request.url, { method: request.method }, (reply) => {
    reply.pipe(response.writeHead(reply.statusCode));
  });
  return request.pipe(relayed);
});

server.on("connect", (request, socket) => {
  console.log(`CONNECT ${request.url}`);
  socket.on("error", () => {});
  if (!isAuthorized(request)) return socket.end("HTTP/1.1 407 Proxy Authentication Required\r\n\r\n");
  socket.write("HTTP/1.1 200 Connection established\r\n\r\n");
  const { hostname, port } = new URL(`https://${request.url}`);
  const ends = [new tls.TLSSocket(socket, { isServer: true, cert, key }), tls.connect({ host: hostname, port, ca })];
  const closeBoth = () => ends.map((end) => end.destroy());
  for (const end of ends) end.on("error", closeBoth);
  return ends[0].pipe(ends[1]).pipe(ends[0]);
});

server.listen(0, "127.0.0.1", () => console.log(server.address().port));
