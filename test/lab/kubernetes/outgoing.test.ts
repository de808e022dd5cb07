import assert from "node:assert/strict";
import { once } from "node:events";
import { copyFileSync, readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { InputError } from "../../../lib/errors.ts";
import { request } from "../../../lib/http/request.ts";
import { eventually } from "../../support/eventually.ts";
import { output, PROJECT, start } from "../../support/processes.ts";
import { scratch } from "../../support/scratch.ts";
import { createAuthority } from "../support/certificates.ts";
import { startInterceptingProxy } from "./support/intercepting-proxy.ts";

const VARIABLES = /^((https?|no)_proxy|SSL_CERT_FILE|NODE_TLS_REJECT_UNAUTHORIZED)$/i;

function clearVariables() {
  for (const name of Object.keys(process.env)) if (VARIABLES.test(name)) delete process.env[name];
}

async function answer(incoming, response) {
  if (incoming.url === "/silent") return;
  if (incoming.url === "/half") return void response.write("half");
  if (incoming.url === "/huge") return void response.end(Buffer.alloc(65 * 2 ** 20));
  if (incoming.url === "/moved") return void response.writeHead(302, { location: "/" }).end();
  const body = Buffer.concat(await incoming.toArray());
  if (incoming.url.startsWith("/refused")) response.statusCode = 403;
  if (incoming.url.startsWith("/json")) return void response.end(JSON.stringify(incoming.headers));
  response.end(`${incoming.method} ${incoming.url} ${incoming.headers.authorization ?? ""}${body}`);
}

describe("outgoing requests", () => {
  const environment = { ...process.env };
  const servers = [];
  let authority = null;
  let caFile = null;
  let plain = null;
  let secure = null;
  let proxy = null;

  async function listen(server) {
    servers.push(server);
    await once(server.listen(0, "127.0.0.1"), "listening");
    return `127.0.0.1:${server.address().port}`;
  }

  before(async () => {
    authority = await createAuthority("Monitoring CA");
    caFile = authority.certFile;
    const { certFile, keyFile } = await authority.issue("127.0.0.1");
    plain = `http://${await listen(http.createServer(answer))}`;
    const identity = { cert: readFileSync(certFile), key: readFileSync(keyFile) };
    secure = `https://${await listen(https.createServer(identity, answer))}`;
    proxy = await startInterceptingProxy(start, "127.0.0.1", caFile);
  });

  beforeEach(clearVariables);

  after(() => {
    clearVariables();
    Object.assign(process.env, environment);
    proxy?.running.child.kill();
    for (const server of servers) server.close().closeAllConnections();
  });

  it("sends a body and the URL's credentials, and follows no redirect", async () => {
    const known = plain.replace("//", "//a:b@");
    assert.equal(JSON.parse((await request(`${known}/json`)).body).authorization, "Basic YTpi");
    const { status, body } = await request(`${known}/x?y=1`, { method: "POST", body: " é" });
    assert.deepEqual([status, body], [200, "POST /x?y=1 Basic *** é"]);
    assert.equal((await request(`${plain}/moved`)).status, 302);
  });

  it("takes the credentials out of a refusal that repeats the request", async () => {
    const { body } = await request(`${plain}/refused?key=in%20query`, {
      headers: { authorization: "Bearer in-header" },
    });
    assert.equal(body, "GET /refused?key=*** Bearer ***");
  });

  it("names an untrusted issuer and the flag, whatever the environment says", async () => {
    process.env.NODE_TLS_REJECT_UNAUTHORIZED = "0";
    await assert.rejects(request(secure), /issued by "CN=Monitoring CA", is not trusted.*--tls\.ca-file/);
    assert.equal((await request(secure, { caFile })).status, 200);
  });

  it("refuses a trusted certificate for another name", async () => {
    await assert.rejects(request(secure.replace("127.0.0.1", "localhost"), { caFile }), /is for other names/);
  });

  it("trusts the system's CAs beside the file's", async () => {
    process.env.SSL_CERT_FILE = caFile;
    assert.equal((await request(secure, { caFile: (await createAuthority("Other CA")).certFile })).status, 200);
  });

  it("takes up a CA file that has been replaced", async () => {
    const path = `${scratch({ "ca.crt": readFileSync(proxy.caFile) })}/ca.crt`;
    await assert.rejects(request(secure, { caFile: path }), /is not trusted/);
    copyFileSync(caFile, path);
    assert.equal((await request(secure, { caFile: path })).status, 200);
  });

  it("takes a bad CA file or URL for bad input", async () => {
    const folder = scratch({ empty: "", damaged: "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n" });
    for (const name of ["empty", "damaged", "missing", "."]) {
      await assert.rejects(request(secure, { caFile: `${folder}/${name}` }), InputError);
    }
    await assert.rejects(request("ftp://me:secret@host"), { message: "ftp://host is not an http:// or https:// URL." });
  });

  it("goes through an intercepting proxy only with its CA, and around it for NO_PROXY", async () => {
    process.env.HTTPS_PROXY = proxy.url;
    await assert.rejects(
      request(secure, { caFile }),
      /through the proxy 127\.0\.0\.1:\d+ failed: .*"CN=Corporate Inspection CA".*--tls\.ca-file/,
    );
    assert.equal((await request(secure, { caFile: proxy.caFile })).body, "GET / ");
    process.env.NO_PROXY = "127.0.0.0/8";
    assert.equal((await request(secure, { caFile })).status, 200);
  });

  it("relays plain HTTP through HTTP_PROXY", async () => {
    process.env.HTTP_PROXY = proxy.url;
    assert.equal((await request(`${plain}/relayed`)).status, 200);
    await eventually(() => assert.ok(proxy.requests().includes(`GET ${plain}/relayed`)));
  });

  it("says that a proxy's password is wrong without showing it", async () => {
    process.env.HTTPS_PROXY = proxy.url.replace("s3cret", "wr0ng");
    await assert.rejects(request(secure), ({ message }) => /answered 407/.test(message) && !/wr0ng/.test(message));
  });

  it("gives up on silence, half a reply, a huge reply, a closed port and the wrong protocol", async () => {
    await assert.rejects(request(`${plain}/silent`, { timeoutMs: 200 }), /no answer within 0\.2 s/);
    await assert.rejects(request(`${secure}/half`, { caFile, timeoutMs: 500 }), /no answer within 0\.5 s/);
    await assert.rejects(request(`${plain}/huge`), /larger than 64 MiB/);
    await assert.rejects(request(plain.replace("http", "https")), /does not speak TLS/);
    const closed = await listen(http.createServer());
    await once(servers.pop().close(), "close");
    await assert.rejects(request(`http://${closed}`), /the connection was refused/);
  });

  it("works without WebAssembly, as where SELinux denies execmem", async () => {
    const bundle = `${scratch()}/request.mjs`;
    const source = `${PROJECT}lib/http/request.ts`;
    const flags = ["--bundle", "--platform=node", "--format=esm", `--outfile=${bundle}`];
    await output([`${PROJECT}node_modules/.bin/esbuild`, source, ...flags]);
    const script = `import("${bundle}").then((m) => m.request("${secure}", { caFile: "${caFile}" })).then(console.log)`;
    assert.match(await output([process.execPath, "--jitless", "-e", script]), /status: 200/);
  });
});
