import assert from "node:assert/strict";
import { createTestbed } from "./support/testbed.ts";

describe("the testbed", () => {
  it("carries real packets between its hosts, and only to open ports", async () => {
    const { node, outside, peer, close } = await createTestbed();
    try {
      const listener = await node.listen(["tcp", "udp"].map((protocol) => ({ protocol, address: "::", port: 7000 })));
      assert.equal(await outside.reaches("198.51.100.10", 7000), true);
      assert.equal(await peer.reaches("2001:db8:1::10", 7000, "udp"), true);
      assert.equal(await outside.reaches("10.244.0.2", 8080), true);
      assert.equal(await outside.reaches("127.0.0.1", 7000), false);
      await node.sh("sysctl -qw net.ipv4.conf.all.route_localnet=1");
      assert.equal(await outside.reaches("127.0.0.1", 7000), true);
      await listener.stop();
      assert.equal(await outside.reaches("198.51.100.10", 7000), false);
    } finally {
      await close();
    }
  });
});
