// login-proxy.mjs UPSTREAM UPSTREAM_CA CERT KEY SWITCH_FILE
// A gateway before the API server. While the file exists, it answers every watch with a login page. Prints its port.
import { existsSync, readFileSync } from "node:fs";
import https from "node:https";

const [upstream, caFile, certFile, keyFile, switchFile] = process.argv.slice(2);
const [ca, cert, key] = [caFile, certFile, keyFile].map((path) => readFileSync(path));

const server = https.createServer({ cert, key }, ({ url, headers: { authorization } }, response) => {
  if (url.includes("watch=true") && existsSync(switchFile)) {
    response.writeHead(200, { "content-type": "text/html" }).end("<html><body>Sign in</body></html>");
    return;
  }
  const relayed = https.get(`${upstream}${url}`, { ca, headers: { authorization } }, (reply) => {
    response.writeHead(reply.statusCode).flushHeaders();
    reply.pipe(response);
  });
  relayed.on("error", () => response.destroy());
});

server.listen(0, "127.0.0.1", () => console.log(server.address().port));
