import assert from "node:assert/strict";
import { chmodSync, chownSync, cpSync, realpathSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { PORTSCOPE, run } from "../../support/processes.ts";
import { scratch } from "../../support/scratch.ts";
import { createNode } from "./support.ts";

const AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"];
const BY_NOBODY_WITH_SUDO = { SUDO_UID: "65534", SUDO_GID: "65534" };

/** Text that only that library holds, and that no minifier changes. */
const HEAVY_LIBRARIES = {
  zod: "$ZodError",
  yaml: "end of the stream or a document separator",
  pino: "pino.metadata",
  express: "X-Powered-By",
  "prom-client": "nodejs_eventloop_lag",
  kubernetes: "No active cluster",
};

const PRINT_LOADED_CODE = `process.once("beforeExit", () => {
  const session = new (require("node:inspector").Session)();
  const scripts = [];
  session.connect();
  session.on("Debugger.scriptParsed", ({ params }) => params.url.startsWith("node:") || scripts.push(params));
  session.post("Debugger.enable");
  for (const { scriptId } of [...scripts]) {
    session.post("Debugger.getScriptSource", { scriptId }, (_, reply) => console.error(reply.scriptSource));
  }
  session.disconnect();
});`;

/** A copy of the command and of Node that any user can reach, wherever the checkout is. It has no koffi. */
function publicCopy() {
  const folder = scratch();
  chmodSync(folder, 0o755);
  const root = dirname(dirname(realpathSync(PORTSCOPE)));
  for (const part of ["bin", "dist", "package.json"]) cpSync(join(root, part), join(folder, part), { recursive: true });
  cpSync(process.execPath, join(folder, "bin/node"));
  return {
    folder,
    command: ["env", "-C", folder, `PATH=${folder}/bin:/usr/sbin:/usr/bin`, ...AS_NOBODY, "bin/portscope"],
  };
}

describe("a single pass over a live node", () => {
  let node;
  let unprivileged;
  before(async () => {
    node = await createNode();
    unprivileged = publicCopy();
    await node.sh("iptables -A INPUT -p tcp --dport 8123 ! -s 10.0.0.0/8 -j DROP");
    await node.listen([{ protocol: "tcp", address: "0.0.0.0", port: 8123 }]);
  });
  after(() => node.close());

  it("lists what it can without root, says what sudo would add, and exits 3", async () => {
    const json = await node.run([...unprivileged.command, "--audit", "--output=json"]);
    const { complete, ports, findings } = JSON.parse(json.stdout);
    assert.deepEqual([json.code, json.stderr, complete], [3, "", false]);
    assert.deepEqual(
      ports.map(({ port }) => port),
      [8123],
    );
    assert.deepEqual(
      findings.map(({ certain }) => certain),
      [false],
    );
    assert.match((await node.run([...unprivileged.command, "--audit"])).stdout, /sudo/);
  });

  it("exits 3 from a snapshot that could not see everything", async () => {
    const { code, stdout, stderr } = await node.run([...unprivileged.command, "snapshot"]);
    assert.deepEqual([code, JSON.parse(stdout).snapshotVersion], [3, 2]);
    assert.match(stderr, /The netfilter collector is failed/);
  });

  it("gives the same report from a snapshot, on another host and without privilege", async () => {
    const file = join(unprivileged.folder, "node.json");
    await node.output([PORTSCOPE, "snapshot", "--output-file", file], { env: BY_NOBODY_WITH_SUDO });
    assert.equal(statSync(file).uid, 0, "A file in root's own folder stays root's.");
    assert.match((await run([...unprivileged.command, "--snapshot", file])).stderr, /permission denied/);
    chownSync(unprivileged.folder, 65534, 65534);
    await node.output([PORTSCOPE, "snapshot", "--output-file", file], { env: BY_NOBODY_WITH_SUDO });
    const live = await node.audit();
    const elsewhere = await run([...unprivileged.command, "--audit", "--snapshot", file, "--output=json"]);
    assert.deepEqual({ ...JSON.parse(elsewhere.stdout), collectedAt: 0 }, { ...live.report, collectedAt: 0 });
    assert.deepEqual([elsewhere.code, live.code], [1, 1]);
  });

  it("puts no command line or environment in a snapshot", async () => {
    const script = 'require("net").createServer().listen(8124, () => console.log("up"))';
    const server = node.start([process.execPath, "-e", script, "argument-secret"], {
      env: { TOKEN: "variable-secret" },
    });
    await new Promise((resolve) => server.child.stdout.once("data", resolve));
    const snapshot = await node.output([PORTSCOPE, "snapshot"]);
    await server.stop();
    assert.match(snapshot, /"port": 8124/);
    assert.doesNotMatch(snapshot, /-secret/);
  });

  it("loads none of the heavy libraries for a plain --audit", async () => {
    const hook = join(scratch({ "hook.cjs": PRINT_LOADED_CODE }), "hook.cjs");
    const { stderr: code } = await node.run([PORTSCOPE, "--audit"], { env: { NODE_OPTIONS: `--require=${hook}` } });
    assert.ok(code.includes("wildcard-bind"));
    for (const [library, telltale] of Object.entries(HEAVY_LIBRARIES)) assert.ok(!code.includes(telltale), library);
  });
});
