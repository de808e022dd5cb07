import assert from "node:assert/strict";
import { fileURLToPath } from "node:url";
import { eventually } from "../../support/eventually.ts";
import { PYTHON } from "../support/host.ts";
import { createNode, logged, startAgent } from "./support.ts";

const SILENT_FUSE = [PYTHON, "-BS", fileURLToPath(new URL("../support/silent-fuse.py", import.meta.url))];
const UNREAD = /Cannot read \S*\/var\/lib\/docker\S*: a file system gave no answer/;

for (const mode of ["unread", "read"]) {
  describe(`a FUSE mount on /var/lib/docker whose requests are ${mode}, and never answered`, () => {
    let node;
    let daemon;

    async function hang() {
      daemon = node.start([...SILENT_FUSE, "/var/lib/docker", mode], { keepInputOpen: true });
      await eventually(() => assert.equal(daemon.stdout, "mounted\n", daemon.stderr));
    }

    async function release() {
      daemon?.child.stdin.end();
      await daemon?.exited;
    }

    const countChildren = async () =>
      Number(await node.sh("pgrep --parent $(pgrep --oldest --full 'bin/[p]ortscope') | wc -l || true"));

    beforeEach(async () => {
      node = await createNode();
      await node.sh("mount -t tmpfs lib /var/lib && mkdir /var/lib/docker");
      await node.listen([{ protocol: "tcp", address: "0.0.0.0", port: 8123 }]);
    });
    afterEach(async () => {
      await release();
      await node.close();
    });

    it("ends --audit with exit 3, its ports, and the path that it could not read", async () => {
      await hang();
      const { code, report } = await node.audit("--fail-on=never");
      const { status, detail } = report.collectors.find(({ name }) => name === "owners");
      assert.deepEqual([code, status, report.ports[0].owner.process], [3, "partial", "listener"]);
      assert.match(detail, UNREAD);
    });

    it("does not follow a link from a local disk into it", async () => {
      await node.sh("mount -t tmpfs log /var/log && ln -s ../lib/docker/pods /var/log/pods");
      await hang();
      const { report } = await node.audit("--fail-on=never");
      assert.match(report.collectors.find(({ name }) => name === "owners").detail, /\/var\/log\/pods/);
    });

    it("leaves the agent serving, with no pile of processes, until it recovers or is stopped", async () => {
      const agent = startAgent(node);
      await agent.ready();
      assert.equal(await countChildren(), 0);
      await hang();
      await logged(agent, UNREAD);
      await agent.scans(20);
      await agent.finds([8123]);
      assert.equal(await agent.metric("audit_complete"), 0);
      assert.equal(await countChildren(), mode === "read" ? 1 : 0);

      await release();
      await eventually(async () => assert.equal(await agent.metric("audit_complete"), 1));

      await hang();
      await eventually(() => node.sh("grep -qE 'fuse|request_wait' /proc/[0-9]*/wchan"));
      // The scan is waiting, so this is the last one's result.
      assert.equal(await agent.metric("audit_complete"), 1);
      assert.equal((await agent.stop()).code, 0);
    });
  });
}
