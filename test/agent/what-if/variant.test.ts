import assert from "node:assert/strict";
import { packetSetOf } from "../../../agent/exposure/outcomes.ts";
import { compareWalks, lostIn, sourcesIn } from "../../../agent/what-if/deliveries.ts";
import * as nft from "../../../agent/what-if/nft.ts";
import { variantOf } from "../../../agent/what-if/variant.ts";
import { addressSet, toCidrs } from "../../../lib/ip/cidr.ts";
import { only } from "../../../lib/ip/ranges.ts";
import { ANY_ADDRESS } from "../../../lib/ip/well-known.ts";
import { nodeFacts } from "../../support/node-facts.ts";
import { address } from "../walk/support.ts";

const WAY = { family: 4, device: "eth0", address: address("198.51.100.10") };

/** A table that drops one network's packets for port 22. */
function dropping(network, family, hook) {
  const from = nft.match(nft.addressField(4, "saddr"), "==", nft.addressRange(4, addressSet([network])[4][0]));
  const statements = [from, nft.match(nft.header("tcp", "dport"), "==", nft.word(22)), nft.DROP];
  return nft.tableData({ family, name: "added", chains: [{ name: "c", hook, rules: [{ statements }] }] });
}

const lost = (before, after, port) =>
  toCidrs(4, sourcesIn(lostIn(compareWalks(before, after)(WAY, "tcp", only(port)), ANY_ADDRESS[4])));

describe("a variant of a node", () => {
  const node = () => variantOf(nodeFacts({ iptables: { filter: ["-A INPUT -s 11.0.0.0/8 -j DROP"] } }));

  it("loses what an added table drops, and nothing else", () => {
    const before = node().walk();
    const after = node()
      .adding([dropping("10.0.0.0/7", "inet", { name: "input", priority: 5 })])
      .without(() => false)
      .walk();
    const others = lost(before, after, 22n);
    assert.ok(others.length > 0 && others.every((network) => network.startsWith("10.")), String(others));
    assert.deepEqual([lost(before, after, 23n), lost(after, before, 22n)], [[], []]);
  });

  it("gains what a removed table dropped", () => {
    const after = node().without(({ name }) => name === "filter");
    assert.deepEqual(lost(after.walk(), node().walk(), 80n), ["11.0.0.0/8"]);
  });

  for (const [family, hook] of [
    ["inet", { name: "prerouting", priority: -150 }],
    ["inet", { name: "prerouting", priority: 0, type: "nat" }],
    ["netdev", { name: "ingress", priority: 0, device: "eth0" }],
  ]) {
    it(`follows packets through an added ${hook.type ?? "filter"} chain at ${hook.name}, and leaves the node as it was`, () => {
      const before = node();
      const ingress = before.walk().topology.ingresses.find(({ device, family }) => device === "eth0" && family === 4);
      const refused = ({ follow }) => {
        const outcomes = follow(packetSetOf(ingress, "tcp", only(WAY.address), only(22n)));
        return toCidrs(4, sourcesIn(outcomes.filter(({ fate }) => fate === "refused").map(({ flow }) => flow)));
      };
      assert.deepEqual(refused(before.adding([dropping("12.0.0.0/8", family, hook)])), ["11.0.0.0/8", "12.0.0.0/8"]);
      assert.deepEqual(refused(before), ["11.0.0.0/8"]);
    });
  }
});
