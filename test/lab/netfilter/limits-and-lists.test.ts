import assert from "node:assert/strict";
import { claimFor } from "../../support/claims.ts";
import { createTestbed, LINKS, send } from "../support/testbed.ts";

const knock = (port, from = "outside") => ({ protocol: "tcp", address: LINKS[from].node[0], port, from });
const [CLIENT] = LINKS.outside.own;

describe("rules that depend on what a client has sent before, with real packets", () => {
  let testbed;
  const PORTS = [8001, 8002, 8003, 8004, 8005, 8006, 8007];
  beforeEach(async () => {
    testbed = await createTestbed();
    await testbed.node.listen(PORTS.map((port) => ({ protocol: "tcp", address: "0.0.0.0", port })));
  });
  afterEach(() => testbed.close());

  async function claims(probes) {
    const { report } = await testbed.node.audit();
    assert.equal(report.complete, true);
    return probes.map((probe) => claimFor(report.ports, probe));
  }

  it("calls a port open when the drop before it is behind a limit", async () => {
    await testbed.node.sh(`
      iptables-nft -A INPUT -p tcp --dport 8001 -m limit --limit 5/minute -j DROP
      iptables-legacy -A INPUT -p tcp --dport 8002 -m hashlimit --hashlimit-upto 5/minute --hashlimit-name h -j DROP
      nft 'table inet t {
        set slow { type inet_service; limit rate 5/minute; elements = { 8004 }; }
        set seen { type inet_service; flags dynamic; limit rate 5/minute; }
        chain c { type filter hook input priority 0
          tcp dport 8003 limit rate 5/minute log drop
          tcp dport @slow drop
          tcp dport 8005 update @seen { tcp dport } drop
          tcp dport 8006 limit rate over 5/minute accept
          tcp dport 8007 limit rate 5/minute drop
          tcp dport { 8006, 8007 } ct state new drop
        }
      }'`);
    const expected = PORTS.map((port) => port !== 8007);
    assert.deepEqual(await claims(PORTS.map((port) => knock(port))), expected);
    const tries = await send(
      testbed,
      PORTS.flatMap((port) => Array(20).fill(knock(port))),
    );
    assert.deepEqual(
      PORTS.map((port) => tries.some((one) => one.port === port && one.reachable)),
      expected,
    );
  });

  it("knows who is on a recent list", async () => {
    await testbed.node.sh(`
      iptables-nft -A INPUT -p tcp --dport 8001 -m recent --rcheck --name friends -j ACCEPT
      iptables-nft -A INPUT -p tcp --dport 8002 -m recent --rcheck --seconds 600 --name friends -j ACCEPT
      iptables-nft -A INPUT -p tcp --dport 8003 -m recent --rcheck --name networks --mask 255.255.0.0 -j ACCEPT
      iptables-nft -A INPUT -p tcp --dport 8004 -m recent --rcheck --name nobody -j ACCEPT
      iptables-nft -A INPUT -p tcp --dport 8001:8004 -j DROP
      iptables-legacy -A INPUT -p tcp --dport 8005 -m recent --rcheck --name friends -j DROP
      echo +${CLIENT} >/proc/net/xt_recent/friends
      echo +${CLIENT.replace(/\d+\.\d+$/, "0.0")} >/proc/net/xt_recent/networks`);
    const probes = ["outside", "peer"].flatMap((from) => PORTS.slice(0, 5).map((port) => knock(port, from)));
    const said = await claims(probes);
    const answers = (await send(testbed, probes)).map(({ reachable }) => reachable);
    assert.deepEqual(answers, [true, true, true, false, false, false, false, false, false, true]);
    assert.deepEqual(said, answers);
  });
});
