import assert from "node:assert/strict";
import { expose } from "../../../agent/exposure/expose.ts";
import { stockFacts } from "../../support/stock.ts";

const etherType = (right) => ({ match: { op: "==", left: { payload: { protocol: "ether", field: "type" } }, right } });

/** The verdicts on a VLAN and on its parent, whose ingress chain admits one type of frame. */
function verdictsAdmitting(type) {
  const facts = stockFacts("talos");
  const { interfaces, routes } = facts.network;
  const trunk = interfaces.find(({ name }) => name === "eth0");
  const addresses = [{ address: "10.9.0.10", prefixLength: 24 }];
  interfaces.push({
    ...trunk,
    name: "eth0.9",
    index: 9,
    kind: "vlan",
    parent: "eth0",
    vlanProtocol: 0x8100,
    addresses,
  });
  routes.push({ family: 4, table: 255, type: "local", destination: "10.9.0.10/32", metric: 0, interfaces: ["eth0.9"] });
  const rules = [{ expr: [etherType(type), { accept: null }] }];
  const chain = { name: "c", hook: "ingress", prio: 0, type: "filter", policy: "drop", dev: ["eth0"], rules };
  const table = { dialect: "nftables", family: "netdev", name: "t", chains: [chain], sets: [], objects: [] };
  const { reach } = expose({ ...facts, netfilter: { tables: [table], ipsets: [] } }).ports.find(
    ({ port }) => port === 10250,
  );
  return ["eth0.9", "eth0"].map((name) => reach.find((path) => path.interface === name).verdict);
}

describe("an ingress chain on the parent of a VLAN", () => {
  it("sees the frame with its tag", () => {
    assert.deepEqual(verdictsAdmitting("8021q"), ["open", "blocked"]);
    assert.deepEqual(verdictsAdmitting("ip"), ["blocked", "open"]);
  });
});
