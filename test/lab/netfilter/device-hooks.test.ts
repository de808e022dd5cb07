import assert from "node:assert/strict";
import { claimFor } from "../../support/claims.ts";
import { PYTHON } from "../support/host.ts";
import { createTestbed, LINKS, send } from "../support/testbed.ts";

const knock = (address, port, from = "outside") => ({ protocol: "tcp", address, port, from });

/** Only nft 1.1.5 and later write a hook for every device with a prefix, so this sends the kernel that message itself. */
const ADD_WILDCARD_CHAIN = `
import socket, struct
def attribute(kind, value): return struct.pack("HH", 4 + len(value), kind) + value + bytes(-len(value) % 4)
def message(kind, flags, family, body=b""): return struct.pack("IHHII", 20 + len(body), kind, flags, 0, 0) + struct.pack("!BBH", family, 0, 10) + body
hook = attribute(1, bytes(4)) + attribute(2, bytes(4)) + attribute(0x8004, attribute(2, b"eth\\0"))
chain = attribute(1, b"t\\0") + attribute(3, b"c\\0") + attribute(0x8004, hook) + attribute(5, bytes(4)) + attribute(7, b"filter\\0")
netlink = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 12)
netlink.send(message(16, 1, 0) + message(10 << 8 | 3, 0x405, 5, chain) + message(17, 1, 0))
print(struct.unpack_from("i", netlink.recv(4096), 16)[0])`;

describe("ingress chains, with real packets", () => {
  let testbed;
  beforeEach(async () => {
    testbed = await createTestbed();
    await testbed.node.listen([8001, 8002].map((port) => ({ protocol: "tcp", address: "0.0.0.0", port })));
  });
  afterEach(() => testbed.close());

  async function assertVerdicts(probes, expected) {
    const { report } = await testbed.node.audit();
    assert.deepEqual(
      (await send(testbed, probes)).map(({ reachable }) => reachable),
      expected,
    );
    assert.deepEqual([report.complete, probes.map((probe) => claimFor(report.ports, probe))], [true, expected]);
  }

  for (const [what, device, wiring] of [
    ["a macvlan", "mv0", "ip address add 192.0.2.10/24 dev mv0"],
    [
      "a bridge's port",
      "br0",
      "ip link add br0 address 02:00:00:00:77:01 up type bridge; ip link set mv0 master br0; ip address add 192.0.2.10/24 dev br0",
    ],
  ]) {
    it(`walks the chain on the parent of ${what}`, async () => {
      await testbed.node.sh(`
        ip link add mv0 link eth0 address 02:00:00:00:77:01 up type macvlan mode bridge; ${wiring}
        nft 'table netdev t { chain c { type filter hook ingress device eth0 priority 0; iifname eth0 ether type ip tcp dport 8001 drop; }; }'`);
      await testbed.outside.sh(
        "ip address add 192.0.2.2/24 dev eth0; ip neighbour add 192.0.2.10 lladdr 02:00:00:00:77:01 dev eth0",
      );
      await assertVerdicts(
        [8001, 8002].map((port) => ({ ...knock("192.0.2.10", port), device })),
        [false, true],
      );
    });
  }

  it("walks a chain on every device with a prefix", async () => {
    await testbed.node.sh("nft add table netdev t");
    const errno = Number(await testbed.node.output([PYTHON, "-c", ADD_WILDCARD_CHAIN]));
    assert.equal(errno, 0, "The kernel refused a hook on a prefix, which Linux has from 6.17 on.");
    await assertVerdicts(
      ["outside", "peer", "pod"].map((from) => knock(LINKS[from].node[0], 8001, from)),
      [false, false, true],
    );
  });
});
