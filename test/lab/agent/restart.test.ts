import assert from "node:assert/strict";
import { readFileSync, statSync, writeFileSync } from "node:fs";
import { eventually } from "../../support/eventually.ts";
import { scratch } from "../../support/scratch.ts";
import { startAlertmanager } from "../support/monitoring.ts";
import { createNode, curl, logged, startAgent } from "./support.ts";

describe("an agent that is restarted while it cannot read the rules", () => {
  let node;
  let folder;
  let file;
  beforeEach(async () => {
    node = await createNode();
    folder = `${scratch()}/state`;
    file = `${folder}/held-findings.json`;
    await node.sh("iptables -t nat -A PREROUTING -p tcp --dport 8123 -j REDIRECT --to-ports 8124");
    await node.listen([{ protocol: "tcp", address: "198.51.100.10", port: 8124 }]);
  });
  afterEach(() => node.close());

  const startBlind = (flags, options) =>
    startAgent(
      { ...node, start: (argv, more) => node.start(["setpriv", "--bounding-set=-net_admin", ...argv], more) },
      flags,
      options,
    );

  async function seeAndDie(flags, options) {
    const agent = startAgent(node, flags, options);
    await agent.finds([8123, 8124]);
    await agent.scans(2);
    await agent.signal("SIGKILL");
    await agent.exited;
  }

  it("goes on paging from $STATE_DIRECTORY, until it sees that the port has closed", async () => {
    await startAlertmanager(node);
    const alertOf = async () =>
      JSON.parse((await curl(node, "http://127.0.0.1:9093/api/v2/alerts")).body).find(
        ({ labels }) => labels.port === "8123",
      );
    // systemd joins several folders with colons.
    const settings = [["--alertmanager.url=http://127.0.0.1:9093"], { env: { STATE_DIRECTORY: `${folder}:/other` } }];
    await seeAndDie(...settings);
    assert.deepEqual([statSync(folder).mode & 0o777, statSync(file).mode & 0o777], [0o700, 0o600]);

    for (let restarts = 0; restarts < 2; restarts++) {
      const restartedAt = Date.now();
      const blind = startBlind(...settings);
      await blind.finds([8123, 8124]);
      assert.equal(await blind.metric("audit_complete"), 0);
      await eventually(async () => assert.ok(Date.parse((await alertOf()).updatedAt) > restartedAt));
      await blind.stop();
    }

    await node.sh("iptables -t nat -F");
    const seeing = startAgent(node, ...settings);
    await seeing.finds([8124]);
    await seeing.stop();
    await startBlind(...settings).finds([8124]);
  });

  it("says that a damaged file may have cost an alert, and sets it aside", async () => {
    const flags = [`--state-directory=${folder}`];
    await seeAndDie(flags);
    const half = readFileSync(file).subarray(0, 300);
    writeFileSync(file, half);
    const blind = startBlind(flags);
    await logged(blind, /ERROR .*their alerts will resolve although nothing is mended.*held-findings\.json/);
    await blind.finds([8124]);
    assert.equal(JSON.parse(readFileSync(file, "utf8")).complete, false);
    assert.deepEqual(readFileSync(`${file}.damaged`), half);
  });

  it("writes nothing while its findings stay, and scans on if it cannot write", async () => {
    const agent = startAgent(node, [`--state-directory=${folder}`]);
    await agent.finds([8123, 8124]);
    const { mtimeMs } = statSync(file);
    await node.listen([{ protocol: "tcp", address: "127.0.0.1", port: 8125 }]);
    await logged(agent, /tcp\/8125 opened/);
    await agent.scans(2);
    assert.equal(statSync(file).mtimeMs, mtimeMs);
    await agent.stop();

    const hindered = startAgent(node, [`--state-directory=${file}`]);
    await logged(hindered, /Findings will not be held over a restart/);
    await hindered.finds([8123, 8124]);
  });
});
