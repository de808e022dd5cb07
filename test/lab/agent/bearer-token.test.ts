import assert from "node:assert/strict";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { hashSync } from "bcryptjs";
import { PORTSCOPE, run } from "../../support/processes.ts";
import { scratch } from "../../support/scratch.ts";
import { createAuthority } from "../support/certificates.ts";
import { assertPromtoolAccepts } from "../support/monitoring.ts";
import { createNode, curl, logged, replaceFile, sampleOf, startAgent, startServer } from "./support.ts";

const bearer = (token) => ["--header", `Authorization: Bearer ${token}`];
const RIGHT = bearer("s3cret");

describe("--web.bearer-token-file", () => {
  let server;
  afterEach(() => server?.stop());

  async function serve(webConfig = undefined) {
    const folder = scratch({ token: "s3cret\n", "web.yaml": JSON.stringify(webConfig ?? {}) });
    const more = webConfig ? [`--web.config.file=${folder}/web.yaml`] : [];
    server = await startServer("--web.enable-reports", `--web.bearer-token-file=${folder}/token`, ...more);
    return join(folder, "token");
  }

  /** "everything", "totals", or the status of a refusal. */
  async function scrape(...flags) {
    const { status, body } = await curl(undefined, `${server.url}/metrics`, ...flags);
    const hasDetails = body.includes('port="');
    if (status !== 200) return hasDetails ? "a leak" : status;
    assert.equal(sampleOf(body, "details_withheld") === 1, !hasDetails, body);
    return hasDetails ? "everything" : "totals";
  }

  it("gives everything for the token, the totals for none, and 401 for any other", async () => {
    await serve();
    // In turns, since each page is cached.
    for (let turn = 0; turn < 2; turn++)
      assert.deepEqual([await scrape(...RIGHT), await scrape()], ["everything", "totals"]);
    assert.equal(await scrape("--header", "Authorization: bearer  s3cret"), "everything");
    assert.equal(await scrape("--user", "s3cret:s3cret"), "totals");
    for (const token of ["", "s3cre", "s3crets", "S3CRET", "s3cret s3cret", "é"])
      assert.equal(await scrape(...bearer(token)), 401, token);
    assert.doesNotMatch(server.stderr, /s3cre/i);
  });

  it("keeps every other route for the token, but for the probes", async () => {
    await serve();
    for (const path of ["/", "/api/v1/report", "/API/v1/report/", "/?access=everything"]) {
      const statuses = [[], ["--head"], bearer("wrong"), RIGHT].map((flags) => server.status(path, ...flags));
      assert.deepEqual(await Promise.all(statuses), [401, 401, 401, 200], path);
    }
    for (const path of ["/healthz", "/readyz"]) assert.equal(await server.status(path), 200, path);
  });

  it("follows the file, and accepts no token while it holds none", async () => {
    const file = await serve();
    replaceFile(file, "\ufeffnext\r\n");
    assert.deepEqual([await scrape(...RIGHT), await scrape(...bearer("next"))], [401, "everything"]);
    for (const spoil of [() => writeFileSync(file, "\n"), () => rmSync(file)]) {
      spoil();
      assert.deepEqual(
        [await scrape(...bearer("next")), await scrape(...bearer("")), await scrape()],
        [401, 401, "totals"],
      );
    }
    writeFileSync(file, "s3cret");
    assert.equal(await scrape(...RIGHT), "everything");
    await logged(server, /Refusing every token.*holds no bearer token.*ENOENT.*holds a bearer token again/s);
  });

  it("does not start on a file with no token, and never quotes it", async () => {
    const folder = scratch({ empty: "", words: "two s3crets" });
    for (const file of [`${folder}/empty`, `${folder}/words`, `${folder}/missing`, folder]) {
      const { code, stderr } = await run([PORTSCOPE, "serve", "report.json", `--web.bearer-token-file=${file}`]);
      assert.equal(code, 2, stderr);
      assert.ok(stderr.includes(file) && stderr.includes("bearer token"), stderr);
      assert.doesNotMatch(stderr, /s3cret|Listening/);
    }
  });

  it("stands in for a password, which alone gets the totals", async () => {
    await serve({ basic_auth_users: { prometheus: hashSync("word", 4) } });
    assert.equal(await scrape(...RIGHT), "everything");
    assert.equal(await scrape("--user", "prometheus:word"), "totals");
    assert.deepEqual([await scrape(), await scrape(...bearer("word"))], [401, 401]);
  });

  it("does not stand in for a client certificate", async () => {
    const authority = await createAuthority();
    const [own, client] = [await authority.issue("127.0.0.1"), await authority.issue("prometheus")];
    await serve({
      tls_server_config: {
        cert_file: own.certFile,
        key_file: own.keyFile,
        client_auth_type: "RequireAndVerifyClientCert",
        client_ca_file: authority.certFile,
      },
    });
    const trust = ["--cacert", authority.certFile];
    const known = [...trust, "--cert", client.certFile, "--key", client.keyFile];
    assert.equal(await scrape(...trust, ...RIGHT), 403);
    assert.deepEqual([await scrape(...known), await scrape(...known, ...RIGHT)], ["totals", "everything"]);
  });

  it("lets no stranger use up the scraper's rate limit", async () => {
    await serve({ rate_limit: { interval: "1h", burst: 1 } });
    assert.deepEqual([await scrape(), await scrape(), await scrape(...bearer("wrong"))], ["totals", 429, 401]);
    assert.deepEqual([await scrape(...RIGHT), await scrape(...RIGHT)], ["everything", 429]);
  });

  it("guards the agent's own endpoint too", async () => {
    const node = await createNode();
    try {
      await node.listen([{ protocol: "tcp", address: "0.0.0.0", port: 6379 }]);
      const agent = startAgent(node, [`--web.bearer-token-file=${scratch({ token: "s3cret" })}/token`]);
      await agent.ready();
      assert.match((await agent.get("/metrics", ...RIGHT)).body, /^portscope_finding_info\{.*port="6379"/m);
      const { body } = await agent.get("/metrics");
      assert.match(body, /^portscope_findings\{.*\} [1-9]/m);
      assert.doesNotMatch(body, /\{.*(6379|"listener")/);
      await assertPromtoolAccepts(body);
      assert.equal((await agent.get("/api/v1/report")).status, 401);
    } finally {
      await node.close();
    }
  });
});
