import assert from "node:assert/strict";
import { createAnalyzer } from "../../../agent/audit/analyzer.ts";
import { nodeFacts } from "../../support/node-facts.ts";

describe("the analyzer", () => {
  it("keeps its results while another works on other facts", () => {
    const [one, other] = [createAnalyzer(), createAnalyzer()];
    const facts = nodeFacts({ listeners: [22] });
    const first = one.expose(facts);
    other.expose(nodeFacts({ listeners: [80] }));
    assert.equal(one.expose({ ...facts, collectedAt: "2090-01-01T00:00:00Z", node: { ...facts.node } }), first);
  });

  it("walks again for new rules, and not for a new listener", () => {
    const analyzer = createAnalyzer();
    const facts = nodeFacts({ listeners: [22] });
    const { sockets, owners, netfilter } = nodeFacts({ listeners: [22, 80], iptables: { filter: ["-P INPUT DROP"] } });
    const { reachability } = analyzer.expose(facts);
    const listening = analyzer.expose({ ...facts, sockets, owners });
    assert.equal(listening.reachability, reachability);
    assert.equal(listening.ports.length, 2);
    assert.equal(analyzer.expose({ ...facts, netfilter }).ports[0].exposure, "none");
  });
});
