import assert from "node:assert/strict";
import { chmodSync, existsSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { eventually } from "../../support/eventually.ts";
import { PORTSCOPE } from "../../support/processes.ts";
import { scratch } from "../../support/scratch.ts";
import { createNode, logged, startAgent } from "./support.ts";

describe("the agent under faults", () => {
  let node;
  beforeEach(async () => {
    node = await createNode();
  });
  afterEach(() => node.close());

  /** Puts a wrapper before the real iptables-nft-save and nft that runs `fault` while a file exists. */
  async function faultyTools(fault) {
    const folder = scratch();
    const switchFile = join(folder, "broken");
    for (const name of ["iptables-nft-save", "nft"]) {
      const real = (await node.sh(`command -v ${name}`)).trim();
      writeFileSync(join(folder, name), `#!/bin/sh\n[ ! -e ${switchFile} ] || { ${fault}; }\nexec ${real} "$@"\n`);
      chmodSync(join(folder, name), 0o755);
    }
    return { env: { PATH: `${folder}:${process.env.PATH}` }, switchFile };
  }

  it("keeps a failed collector's findings until it can look again", async () => {
    await node.sh("iptables -t nat -A PREROUTING -p tcp --dport 8123 -j REDIRECT --to-ports 8124");
    await node.listen([{ protocol: "tcp", address: "198.51.100.10", port: 8124 }]);
    const { env, switchFile } = await faultyTools("exit 1");
    const agent = startAgent(node, [], { env });
    await agent.finds([8123, 8124]);
    const seriesOf = async () => (await agent.get("/metrics")).body.match(/^portscope_finding_info.*/gm).sort();
    const before = await seriesOf();

    writeFileSync(switchFile, "");
    // A rule is read without a tool, unless it has an extension such as this.
    await node.sh("iptables -t nat -R PREROUTING 1 -p tcp -m multiport --dports 1,2 -j ACCEPT");
    await logged(agent, /The netfilter collector is failed/);
    assert.equal(await agent.metric("audit_complete"), 0);
    assert.deepEqual(await seriesOf(), before);
    assert.doesNotMatch(agent.stderr, /closed/);

    rmSync(switchFile);
    await agent.finds([8124]);
    await logged(agent, /tcp\/8123 closed/);
    assert.equal(await agent.metric("audit_complete"), 1);
  });

  it("is not ready before its first scan, and stops although that scan hangs", async () => {
    await node.sh("iptables -A INPUT -p tcp -m multiport --dports 1,2 -j ACCEPT");
    const { env, switchFile } = await faultyTools('touch "$0.ran"; exec sleep 60');
    writeFileSync(switchFile, "");
    const agent = startAgent(node, [], { env });
    await eventually(() =>
      assert.ok(["nft", "iptables-nft-save"].some((name) => existsSync(join(switchFile, `../${name}.ran`)))),
    );
    for (const path of ["/readyz", "/metrics"]) assert.equal((await agent.get(path)).status, 503, path);
    assert.equal((await agent.get("/healthz")).status, 200);
    await agent.signal("SIGTERM");
    await eventually(() => assert.equal(agent.child.exitCode, 0), 20);
    await eventually(async () => assert.equal((await node.run(["pgrep", "--exact", "sleep"])).stdout, ""), 20);
    assert.doesNotMatch(agent.stderr, /failed/);
  });

  it("keeps the last whole file on a full disk, says so once, and recovers", async () => {
    await node.sh("mkdir /run/small && mount -t tmpfs -o size=64k small /run/small");
    const agent = startAgent(node, ["--output=json", "--output-file=/run/small/report.json"]);
    const scansOnFile = async () => JSON.parse(await node.sh("cat /run/small/report.json")).agent.scans;
    await eventually(scansOnFile);
    await eventually(async () => {
      await node.sh("head -c 64k /dev/zero >>/run/small/filler || true");
      assert.match(agent.stderr, /Cannot write \/run\/small\/report\.json: the disk is full/);
    });
    const stuckAt = await scansOnFile();
    await agent.scans(3);
    assert.equal(await scansOnFile(), stuckAt);
    assert.equal(agent.stderr.match(/disk is full/g).length, 1);

    await node.sh("rm /run/small/filler");
    await logged(agent, /is being written again/);
    assert.ok((await scansOnFile()) > stuckAt);
    assert.equal((await agent.stop()).code, 0);
    assert.equal(await node.sh("ls -A /run/small"), "report.json\n");
  });

  it("goes on when its standard output and error are closed", async () => {
    const agent = startAgent(node, ["--log.level=debug", "--output-file=/dev/stdout"]);
    await agent.ready();
    agent.child.stdout.destroy();
    agent.child.stderr.destroy();
    await agent.scans(5);
    assert.equal((await agent.stop()).code, 0);

    node.start(["sh", "-c", 'exec "$0" --interval=100ms --log.level=debug >&- 2>/dev/full', PORTSCOPE]);
    await agent.ready();
    await agent.scans(5);
  });

  it("scans while its port is taken, and listens once it is free", async () => {
    const squatter = await node.listen([{ protocol: "tcp", address: "127.0.0.1", port: 10710 }]);
    const agent = startAgent(node);
    await logged(agent, /Cannot listen on 127\.0\.0\.1:10710: another program has that port.*First scan/s);
    await squatter.stop();
    await agent.ready();
  });

  it("holds no more memory or descriptors after 5,000 scans with churn than after 1,000", async () => {
    await node.listen([{ protocol: "udp", address: "0.0.0.0", port: 8123 }]);
    await node.sh("iptables -A INPUT -p tcp --dport 1 -j DROP");
    const soak = fileURLToPath(new URL("soak.ts", import.meta.url));
    // Optimized code would add a megabyte that is no leak.
    const { early, late, events } = JSON.parse(
      await node.output([
        process.execPath,
        "--max-opt=1",
        "--max-semi-space-size=2",
        "--expose-gc",
        "--import=tsx",
        soak,
      ]),
    );
    assert.ok(events.opened > 500 && events.closed > 500, JSON.stringify(events));
    assert.equal(events.ofStablePort, 0);
    assert.ok(late.descriptors <= early.descriptors, `descriptors: ${early.descriptors} to ${late.descriptors}`);
    assert.ok(late.heap - early.heap < 2 ** 20, `heap: ${early.heap} to ${late.heap}`);
    assert.ok(late.resident - early.resident < 32 * 2 ** 20, `resident: ${early.resident} to ${late.resident}`);
  });
});
