import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { get } from "node:http";
import { connect } from "node:net";
import { join } from "node:path";
import { connect as connectTls } from "node:tls";
import { hashSync } from "bcryptjs";
import { eventually } from "../../support/eventually.ts";
import { output, PORTSCOPE, run } from "../../support/processes.ts";
import { scratch } from "../../support/scratch.ts";
import { createAuthority } from "../support/certificates.ts";
import { tool } from "../support/tools.ts";
import { curl, descriptorsOf, logged, replaceFile, startServer } from "./support.ts";

const PROTECTED = ["/", "/metrics", "/api/v1/report", "/anything"];
const identity = ({ certFile, keyFile }) => ["--cert", certFile, "--key", keyFile];

describe("the protected endpoint", () => {
  let authority;
  let stranger;
  let server;
  before(async () => {
    [authority, stranger] = await Promise.all([createAuthority(), createAuthority("Another CA")]);
  });
  afterEach(() => server?.stop());

  function install(folder, { certFile, keyFile }) {
    replaceFile(join(folder, "tls.crt"), readFileSync(certFile));
    replaceFile(join(folder, "tls.key"), readFileSync(keyFile));
  }

  /** The certificate's paths are relative to the config, as the toolkit has it. */
  async function configWith({ tls, ...rest }) {
    const section = tls && { tls_server_config: { cert_file: "tls.crt", key_file: "tls.key", ...tls } };
    const folder = scratch({ "web.yaml": JSON.stringify({ ...section, ...rest }) });
    install(folder, await authority.issue("127.0.0.1"));
    return { folder, file: join(folder, "web.yaml") };
  }

  async function serve(config) {
    const { folder, file } = await configWith(config);
    server = await startServer("--web.enable-reports", `--web.config.file=${file}`);
    return { folder, file, trust: ["--cacert", authority.certFile] };
  }

  const mutual = (more = {}) => ({
    tls: { client_auth_type: "RequireAndVerifyClientCert", client_ca_file: authority.certFile, ...more },
  });

  it("asks for a password everywhere but on the two probes, with a file that promtool accepts too", async () => {
    const { file, trust } = await serve({
      tls: {},
      basic_auth_users: { prometheus: hashSync("secret", 4).replace("$2b", "$2y") },
      http_server_config: { headers: { "X-Frame-Options": "deny" } },
    });
    await output([tool("monitoring", "promtool"), "check", "web-config", file]);
    for (const path of PROTECTED) assert.equal(await server.status(path, ...trust), 401, path);
    for (const path of ["/healthz", "/readyz"]) assert.equal(await server.status(path, ...trust), 200, path);
    assert.equal(await server.status("/metrics", ...trust, "--user", "prometheus:wrong"), 401);
    const { status, body } = await curl(undefined, `${server.url}/metrics`, ...trust, "-i", "-u", "prometheus:secret");
    assert.equal(status, 200);
    assert.match(body, /X-Frame-Options: deny.*portscope_finding_info/s);
    assert.equal((await curl(undefined, `http://127.0.0.1:${server.port}/healthz`)).status, 0);
  });

  it("asks for a trusted client certificate with an allowed name, but not on the probes", async () => {
    const { trust } = await serve(mutual({ client_allowed_sans: ["prometheus.test", "10.0.0.1"] }));
    const statusAs = async (issuer, ...names) =>
      server.status("/metrics", ...trust, ...identity(await issuer.issue(...names)));
    assert.equal(await statusAs(authority, "other.test", "prometheus.test"), 200);
    assert.equal(await statusAs(authority, "10.0.0.1"), 200);
    assert.equal(await statusAs(authority, "other.test"), 403);
    assert.notEqual(await statusAs(stranger, "prometheus.test"), 200);
    for (const path of PROTECTED) assert.equal(await server.status(path, ...trust), 403, path);
    assert.equal(await server.status("/healthz", ...trust), 200);
  });

  it("judges a resumed TLS session as it did the first connection", async () => {
    await serve(mutual());
    async function fetchMetrics(options) {
      const socket = connectTls({
        host: "127.0.0.1",
        port: server.port,
        ca: readFileSync(authority.certFile),
        ...options,
      });
      let session;
      socket.on("session", (ticket) => {
        session = ticket;
      });
      await once(socket, "secureConnect");
      const isResumed = socket.isSessionReused();
      socket.write("GET /metrics HTTP/1.0\r\n\r\n");
      const status = Number(
        Buffer.concat(await socket.toArray())
          .toString()
          .split(" ")[1],
      );
      return { status, session, isResumed };
    }
    const clients = [
      [undefined, 403],
      [await stranger.issue("a.test"), 403],
      [await authority.issue("a.test"), 200],
    ];
    for (const [files, status] of clients) {
      const pair = files && { cert: readFileSync(files.certFile), key: readFileSync(files.keyFile) };
      const first = await fetchMetrics(pair);
      const second = await fetchMetrics({ ...pair, session: first.session });
      assert.deepEqual([first.status, second.status, second.isResumed], [status, status, true]);
    }
  });

  it("keeps to the versions and ciphers that are set", async () => {
    const { trust } = await serve({
      tls: { max_version: "TLS12", cipher_suites: ["TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384"] },
    });
    assert.equal(await server.status("/metrics", ...trust), 200);
    assert.equal(await server.status("/metrics", ...trust, "--tlsv1.3"), 0);
    assert.equal(await server.status("/metrics", ...trust, "--ciphers", "ECDHE-ECDSA-AES128-GCM-SHA256"), 0);
  });

  it("takes a new certificate and password without a restart, and keeps the last good ones", async () => {
    const { folder, file } = await serve({ tls: {}, basic_auth_users: { a: hashSync("old", 4) } });
    const statusWith = (password) =>
      server.status("/metrics", "--cacert", stranger.certFile, "--user", `a:${password}`);
    assert.equal(await statusWith("old"), 0);
    install(folder, await stranger.issue("127.0.0.1"));
    await eventually(async () => assert.equal(await statusWith("old"), 200));

    const config = JSON.parse(readFileSync(file, "utf8"));
    replaceFile(file, JSON.stringify({ ...config, basic_auth_users: { a: hashSync("new", 4) } }));
    await eventually(async () => assert.equal(await statusWith("new"), 200));
    assert.equal(await statusWith("old"), 401);

    replaceFile(file, JSON.stringify({ tls_server_config: config.tls_server_config }));
    await logged(server, /Keeping the last good web config.*would switch off passwords/);
    writeFileSync(join(folder, "tls.crt"), "half writ");
    await logged(server, /Keeping the last good web config.*tls\.crt is not in PEM format/);
    assert.deepEqual([await statusWith("new"), await statusWith("old")], [200, 401]);
  });

  it("refuses to start with a key that is not the certificate's", async () => {
    const { file } = await configWith({ tls: { key_file: stranger.keyFile } });
    const { code, stderr } = await run([PORTSCOPE, "serve", "report.json", `--web.config.file=${file}`]);
    assert.equal(code, 2);
    assert.match(stderr, /the certificate and key are unusable.*mismatch/);
  });

  it("applies the rate limit to everything but the probes", async () => {
    await serve({ rate_limit: { interval: "1h", burst: 2 } });
    const statuses = [];
    for (const path of ["/metrics", "/metrics", "/metrics", "/healthz"]) statuses.push(await server.status(path));
    assert.deepEqual(statuses, [200, 200, 429, 200]);
  });

  /** 2,000 requests, 50 at a time, from a client other than the scraper. Gives how many got each status. */
  async function flood(optionsOf) {
    const counts = {};
    let sent = 0;
    async function client() {
      while (sent < 2000) {
        const [reply] = await once(
          get(`${server.url}/metrics`, { localAddress: "127.0.0.2", ...optionsOf(sent++) }),
          "response",
        );
        await reply.toArray();
        counts[reply.statusCode] = (counts[reply.statusCode] ?? 0) + 1;
      }
    }
    await Promise.all(Array.from({ length: 50 }, client));
    return counts;
  }

  it("answers every request of a flood, and the scraper too", async () => {
    server = await startServer();
    assert.deepEqual(await Promise.all([flood(() => ({})), server.status("/metrics")]), [{ 200: 2000 }, 200]);
  });

  it("hashes few of a flood of wrong passwords, and lets the scraper log in meanwhile", async () => {
    await serve({ basic_auth_users: { a: hashSync("secret", 8) } });
    const [counts, status] = await Promise.all([
      flood((serial) => ({ auth: `a:guess${serial}` })),
      server.status("/metrics", "--user", "a:secret"),
    ]);
    assert.equal(status, 200);
    assert.equal(counts[401] + counts[429], 2000);
    assert.ok(counts[401] < 200, `${counts[401]} passwords were hashed`);
  });

  for (const [protocol, config] of [
    ["HTTP", {}],
    ["TLS", { tls: {} }],
  ]) {
    it(`drops ${protocol} clients that never finish, and serves the scraper meanwhile`, async () => {
      const { trust } = await serve(config);
      const idle = descriptorsOf(server.child.pid).length;
      const clients = Array.from({ length: 400 }, () =>
        connect({ host: "127.0.0.1", port: server.port, localAddress: "127.0.0.2" })
          .on("error", () => {})
          .resume(),
      );
      // Half stay silent. The rest begin a request or a handshake, and add a byte now and then.
      const dribblers = clients.filter((_, index) => index % 2);
      const opening = config.tls ? Buffer.from([0x16, 3, 1, 2, 0]) : "GET /metrics HTTP/1.1\r\nX-Slow: ";
      for (const client of dribblers) client.write(opening);
      const dribble = setInterval(() => dribblers.map((client) => client.writable && client.write("a")), 1000);
      try {
        await eventually(() => assert.ok(clients.filter(({ destroyed }) => !destroyed).length <= 128));
        assert.equal(await server.status("/metrics", ...trust), 200);
        await eventually(() => assert.ok(clients.every(({ destroyed }) => destroyed)));
      } finally {
        clearInterval(dribble);
      }
      await eventually(() => assert.ok(descriptorsOf(server.child.pid).length <= idle));
    });
  }
});
