import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import fc from "fast-check";
import { InputError } from "../../../lib/errors.ts";
import { parseRuleset } from "../../../lib/ruleset/parse.ts";
import { damaged, reshuffled } from "../../support/damage.ts";
import { fromOutside, nodeFacts, portsOf } from "../../support/node-facts.ts";
import { PROJECT } from "../../support/processes.ts";

/** `nft -j` on a rule set that uses one of everything. */
const CONSTRUCTS = readFileSync(`${PROJECT}test/fixtures/netfilter/constructs.nft.json`, "utf8");
const DPORT = { payload: { protocol: "tcp", field: "dport" } };

function inputChain(statements, table = {}) {
  const where = { family: "inet", table: "t" };
  const chain = { ...where, name: "c", type: "filter", hook: "input", prio: 0, policy: "accept" };
  return JSON.stringify({
    nftables: [
      { table: { family: "inet", name: "t", ...table } },
      { chain },
      { rule: { ...where, chain: "c", expr: statements } },
    ],
  });
}

const parseNftables = (nftables) => parseRuleset(nodeFacts({ nftables }).netfilter).tables;
const verdictUnder = (document) => fromOutside(portsOf({ listeners: [22], nftables: [document] })[0]);

describe("nft's JSON", () => {
  const rules = parseNftables([CONSTRUCTS])
    .flatMap(({ chains }) => [...chains.values()])
    .flatMap((chain) => chain.rules);

  it("is understood, but for a route's interface by name", () => {
    const hasUnknown = ({ clauses }) =>
      JSON.stringify(clauses, (_, value) => (typeof value === "bigint" || value?.among ? 0 : value)).includes(
        '"unknown"',
      );
    assert.deepEqual(
      rules.filter(hasUnknown).map(({ text }) => text),
      ["fib saddr oif lo drop"],
    );
  });

  it("is written back in nft's syntax", () => {
    const texts = rules.map(({ text }) => text);
    for (const text of [
      "ip saddr . tcp dport @s accept",
      "ct state vmap { invalid : drop, new : jump x }",
      "tcp dport 1 dnat ip6 to [fd00::1]:80",
      "fib saddr . mark . iif oif missing drop",
      "add @dyn { ip saddr limit rate over 3/minute } drop",
      "meta mark set meta mark & 65281 | 1",
      "tcp dport > 1024 tcp dport != 5-10 ip protocol tcp",
    ]) {
      assert.ok(texts.includes(text), text);
    }
  });

  it("compares a port as arithmetic does", () => {
    const compare = {
      "==": (a, b) => a === b,
      "!=": (a, b) => a !== b,
      "<": (a, b) => a < b,
      "<=": (a, b) => a <= b,
      ">": (a, b) => a > b,
      ">=": (a, b) => a >= b,
    };
    fc.assert(
      fc.property(fc.constantFrom(...Object.keys(compare)), fc.nat(40), fc.option(fc.nat(63)), (op, right, mask) => {
        const left = mask === null ? DPORT : { "&": [DPORT, mask << 4] };
        const isDropped = compare[op](mask === null ? 22 : 22 & (mask << 4), right);
        assert.equal(
          verdictUnder(inputChain([{ match: { op, left, right } }, { drop: null }])).verdict,
          isDropped ? "blocked" : "open",
        );
      }),
      { seed: 1, numRuns: 150 },
    );
  });

  it("names a match or a statement that it does not know", () => {
    const match = { match: { op: "==", left: { meta: { key: "hour" } }, right: "09:00" } };
    assert.equal(verdictUnder(inputChain([match, { drop: null }])).reason, "It depends on the match meta hour 09:00.");
    assert.equal(verdictUnder(inputChain([{ queue: { num: 3 } }])).reason, "It depends on the statement queue num 3.");
  });

  it("gives a client the usual segment size", () => {
    const tiny = { match: { op: "<", left: { "tcp option": { name: "maxseg", field: "size" } }, right: 536 } };
    assert.deepEqual(verdictUnder(inputChain([tiny, { drop: null }])), { verdict: "open" });
  });

  it("leaves a dormant table out", () => {
    assert.deepEqual(
      [{}, { flags: "dormant" }, { flags: ["dormant"] }].map(
        (table) => verdictUnder(inputChain([{ drop: null }], table)).verdict,
      ),
      ["blocked", "open", "open"],
    );
  });

  it("leads to verdicts or its own error, however it is damaged", () =>
    fc.assert(
      fc.property(
        fc.oneof(damaged(CONSTRUCTS), {
          weight: 4,
          arbitrary: reshuffled(JSON.parse(CONSTRUCTS)).map((value) => JSON.stringify(value)),
        }),
        (document) => {
          try {
            for (const { chains } of parseNftables([document]))
              for (const chain of chains.values()) assert.ok(chain.rules.every(({ text }) => typeof text === "string"));
            assert.ok(portsOf({ listeners: [22], nftables: [document] }).some(({ port }) => port === 22));
          } catch (error) {
            if (!(error instanceof InputError)) throw error;
          }
        },
      ),
      { seed: 1, numRuns: 400 },
    ));
});
