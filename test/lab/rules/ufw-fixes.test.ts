import assert from "node:assert/strict";
import { chmodSync, readFileSync, writeFileSync } from "node:fs";
import { pasted } from "../../support/judging.ts";
import { tryFix } from "../support/fixes.ts";
import { createTestbed, LINKS } from "../support/testbed.ts";
import { enableUfw } from "../support/ufw.ts";

describe("a finding's fix under real ufw", () => {
  let testbed = null;
  let ufw = null;
  beforeEach(async () => {
    testbed = await createTestbed();
    ufw = await enableUfw(testbed.node);
  });
  afterEach(() => testbed.close());

  const finding = async (id) => (await testbed.node.findings(id)).find(({ severity }) => severity !== "info");

  // ufw skips a rule that is too like one of its own.
  for (const [protocol, allowed] of [
    ["tcp", "7000/tcp"],
    ["udp", "7000:7009/udp"],
  ]) {
    it(`closes a ${protocol} port that ufw allows, in both families and for good`, async () => {
      const { node, outside } = testbed;
      await node.listen([{ protocol, address: "::", port: 7000 }]);
      await ufw.sh(`ufw allow ${allowed}`);
      const targets = LINKS.outside.node.map((address) => ({ protocol, address, port: 7000 }));

      await tryFix(await finding(`wildcard-bind/${protocol}/7000`), ufw.sh, (seconds) =>
        outside.probe(targets, seconds),
      );

      assert.deepEqual(await node.probe(targets, 10), [true, true]);
      await ufw.reboot();
      assert.deepEqual(await outside.probe(targets), [false, false]);
      assert.equal(await finding(`wildcard-bind/${protocol}/7000`), undefined);
    });
  }

  it("closes a range of ports that ufw allows as one", async () => {
    const { node, outside } = testbed;
    await node.listen(
      Array.from({ length: 40 }, (_, index) => ({ protocol: "tcp", address: "::", port: 7000 + index })),
    );
    await ufw.sh("ufw allow 7000:7039/tcp");
    const targets = [7000, 7039].map((port) => ({ protocol: "tcp", address: LINKS.outside.node[0], port }));

    await tryFix(await finding("wildcard-bind/tcp/7000"), ufw.sh, (seconds) => outside.probe(targets, seconds));
  });

  it("closes a port that another program's chain lets in ahead of ufw", async () => {
    const { node, outside } = testbed;
    await node.listen([7000, 7001].map((port) => ({ protocol: "tcp", address: "::", port })));
    await ufw.sh(`
      ufw allow 7001/tcp
      ip6tables -N ts-input; ip6tables -I INPUT -j ts-input; ip6tables -A ts-input -p tcp --dport 7000 -j ACCEPT`);
    const targets = [{ protocol: "tcp", address: LINKS.outside.node[1], port: 7000 }];

    await tryFix(await finding("wildcard-bind/tcp/7000"), ufw.sh, (seconds) => outside.probe(targets, seconds));

    assert.match((await finding("wildcard-bind/tcp/7001")).fix, /ufw prepend deny/);
  });

  it("keeps a forwarded port closed across a reboot, once after.init is executable", async () => {
    const { node, outside, pod } = testbed;
    const [address] = LINKS.outside.node;
    await pod.listen([{ protocol: "tcp", address: "0.0.0.0", port: 80 }]);
    async function boot() {
      await ufw.reboot();
      await node.sh(`
        iptables -t nat -N DOCKER
        iptables -t nat -A PREROUTING -m addrtype --dst-type LOCAL -j DOCKER
        iptables -t nat -A DOCKER -p tcp --dport 8080 -j DNAT --to-destination 10.244.0.2:80
        iptables -I FORWARD -d 10.244.0.2 -j ACCEPT`);
    }
    await boot();
    const found = await finding("firewall-bypass");
    assert.match(
      found.fix.replace(/\s+/g, " "),
      /under start\) in \/etc\/ufw\/after\.init, and make that file executable/,
    );
    const commands = pasted(found).filter((line) => line.startsWith("iptables "));

    writeFileSync(
      ufw.afterInit,
      readFileSync(ufw.afterInit, "utf8").replace(/^start\)$/m, `$&\n${commands.join("\n")}`),
    );
    await boot();
    assert.deepEqual(await outside.probe([{ protocol: "tcp", address, port: 8080 }], 10), [true]);

    chmodSync(ufw.afterInit, 0o750);
    await boot();
    assert.equal(await outside.reaches(address, 8080), false);
    assert.equal(await finding("firewall-bypass"), undefined);
  });
});
