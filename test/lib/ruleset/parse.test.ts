import assert from "node:assert/strict";
import { withUnchangedParts } from "../../../collectors/netfilter/unchanged.ts";
import { createRulesetParser } from "../../../lib/ruleset/parse.ts";
import { nodeFacts } from "../../support/node-facts.ts";

const SOURCE = { payload: { protocol: "ip", field: "saddr" } };
const dropping = (right) => ({ expr: [{ match: { op: "==", left: SOURCE, right } }, { drop: null }] });

describe("the parser of a running agent", () => {
  /** The names of the chains that are new objects in the second parse. */
  function parsedAgain(before, after) {
    const parse = createRulesetParser();
    const chainsOf = (facts) => parse(facts).tables.flatMap(({ chains }) => [...chains.values()]);
    const known = new Set(chainsOf(before));
    const tables = after.tables.map((table, index) => withUnchangedParts(table, before.tables[index]));
    return chainsOf({ ...after, tables }).flatMap((chain) => (known.has(chain) ? [] : chain.name));
  }

  function native({ banned = ["192.0.2.1"], address = "192.0.2.2", more = [] } = {}) {
    const chains = [
      { name: "input", hook: "input", prio: 0, rules: [{ expr: [{ jump: { target: "one" } }] }] },
      { name: "one", rules: [dropping(address), ...more] },
      { name: "listed", rules: [dropping("@banned")] },
    ];
    const sets = [{ name: "banned", elem: banned }];
    return { tables: [{ dialect: "nftables", family: "ip", name: "t", chains, sets, objects: [] }], ipsets: [] };
  }

  const ban = { expr: [{ set: { op: "add", elem: SOURCE, set: "@banned" } }] };
  for (const [what, change, chains] of [
    ["nothing when the same rules are written again", {}, []],
    ["a changed chain, and not the one that jumps to it", { address: "192.0.2.3" }, ["one"]],
    ["the chains that name a changed set", { banned: [] }, ["listed"]],
    ["those that name a set which another rule has begun to fill", { more: [ban] }, ["one", "listed"]],
  ]) {
    it(`parses ${what}`, () => assert.deepEqual(parsedAgain(native(), native(change)), chains));
  }

  it("parses each chain that names a changed ipset, although they share the match", () => {
    const filter = ["INPUT", "FORWARD"].map((chain) => `-A ${chain} -m set --match-set banned src -j DROP`);
    const withSet = (entry) =>
      nodeFacts({
        iptables: { filter: [...filter, "-A OUTPUT -j ACCEPT"] },
        ipsets: `create banned hash:ip\nadd banned ${entry}\n`,
      }).netfilter;
    assert.deepEqual(parsedAgain(withSet("192.0.2.1"), withSet("192.0.2.2")), ["INPUT", "FORWARD"]);
  });
});
