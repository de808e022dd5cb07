import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import fc from "fast-check";
import { netfilterOfListings } from "../../../agent/audit/format-1/netfilter.ts";
import { InputError } from "../../../lib/errors.ts";
import { parseRuleset } from "../../../lib/ruleset/parse.ts";
import { IPSETS } from "../../lab/differential/vocabulary.ts";
import { claimFor } from "../../support/claims.ts";
import { damaged } from "../../support/damage.ts";
import { fromOutside, portsOf, saveFile } from "../../support/node-facts.ts";
import { scenePath } from "../../support/scenes.ts";

const facts = (text, ipsets = "") => ({ iptables: [{ backend: "nft", family: 4, text }], nftables: [], ipsets });
const inputRules = (text) => parseRuleset(netfilterOfListings(facts(text))).tables[0].chains.get("INPUT").rules;
const isDropped = (match, ipsets) =>
  fromOutside(portsOf({ listeners: [22], ipsets, iptables: { filter: [`-A INPUT ${match} -j DROP`] } })[0]).verdict ===
  "blocked";

describe("iptables-save output", () => {
  it("keeps any comment as text", () => {
    const comment = fc.string({
      unit: fc.constantFrom("a", " ", '"', "\\", "'", "\n", "!", "-j DROP", "COMMIT", "é"),
      minLength: 1,
    });
    fc.assert(
      fc.property(comment, (text) => {
        const rules = inputRules(
          saveFile({ filter: [`-A INPUT -m comment --comment "${text.replace(/["\\']/g, "\\$&")}" -j ACCEPT`] }),
        );
        assert.deepEqual(
          rules.map((rule) => [rule.comment, rule.clauses]),
          [[text, [{ conditions: [], action: { kind: "accept" } }]]],
        );
      }),
      { seed: 1, numRuns: 1000 },
    );
  });

  it("does not take an unquoted comment for an option", () => {
    const [{ comment, clauses }] = inputRules(saveFile({ filter: ["-A INPUT -m comment --comment -j -j ACCEPT"] }));
    assert.deepEqual([comment, clauses[0].action.kind], ["-j", "accept"]);
  });

  it("means what a packet-by-packet reading of it means", () => {
    const port = fc.integer({ min: 1, max: 6 });
    const rule = fc.record({
      low: port,
      high: port,
      net: fc.nat(3),
      notPort: fc.boolean(),
      notNet: fc.boolean(),
      accepts: fc.boolean(),
    });
    fc.assert(
      fc.property(fc.array(rule, { maxLength: 30, size: "max" }), (rules) => {
        const lines = rules.map(
          ({ low, high, net, notPort, notNet, accepts }) =>
            `-A INPUT ${notNet ? "! " : ""}-s 203.0.${net}.0/24 -p tcp -m tcp ${notPort ? "! " : ""}--dport ${low}:${low + high - 1} -j ${accepts ? "ACCEPT" : "DROP"}`,
        );
        const ports = portsOf({ listeners: [1, 2, 3, 4, 5, 6], iptables: { filter: lines } });
        for (const { port: number } of ports) {
          for (const from of [0, 1, 2, 3, 4]) {
            const first = rules.find(
              ({ low, high, net, notPort, notNet }) =>
                (number >= low && number < low + high) !== notPort && (net === from) !== notNet,
            );
            assert.equal(
              claimFor(ports, {
                protocol: "tcp",
                address: "198.51.100.10",
                port: number,
                from: "outside",
                source: `203.0.${from}.1`,
              }),
              first?.accepts ?? true,
            );
          }
        }
      }),
      { seed: 1, numRuns: 150 },
    );
  });

  for (const [match, matches] of [
    ["-m limit --limit 5000/sec --limit-burst 5000", true],
    ["-m recent --set --name x --rsource", true],
    ["-m recent --update --seconds 30 --hitcount 6 --name x", false],
    ["-m hashlimit --hashlimit-above 5/sec --hashlimit-name x", false],
    ["-m connlimit --connlimit-above 3 --connlimit-mask 32", false],
    ["-m statistic --mode random --probability 0.50000000000", false],
    ["-m statistic --mode nth --every 1 --packet 0", true],
    ["-p tcp -m tcp ! --tcp-flags FIN,SYN,RST,ACK SYN", false],
    ["-p tcp -m tcp --sport 53", false],
    ["-p tcp -m tcpmss ! --mss 536:65535", false],
    ["-f", false],
    ["-m policy --dir in --pol none", true],
    ["-m socket --transparent -p udp", false],
    ["-d 198.0.0.10/255.0.0.255", true],
    ["-m set --match-set everyone src", true],
    ["-m set --match-set links src,src", true],
    ["-m set --match-set both src", true],
  ]) {
    it(`${match} ${matches ? "stops" : "does not stop"} a polite client`, () => {
      const halves = (set, rest = "") => `add ${set} 0.0.0.0/1${rest}\nadd ${set} 128.0.0.0/1${rest}\n`;
      const ipsets = `create everyone hash:net\n${halves("everyone")}create links hash:net,iface\n${halves("links", ",eth0")}create both list:set\nadd both everyone\n`;
      assert.equal(isDropped(match, ipsets), matches);
    });
  }

  it("is refused when it is cut short", () => {
    assert.throws(
      () => netfilterOfListings(facts("*filter\n:INPUT DROP [0:0]\n")),
      /iptables-nft-save is damaged: it ends in the middle of table filter/,
    );
  });

  it("leads to verdicts or its own error, however it or the ipsets are damaged", () => {
    const sets = ["ports dst", "nets4 src", "triples4 dst,dst,src"].map(
      (set) => `-A INPUT -m set --match-set ${set} -j DROP`,
    );
    const texts = ["host-cni-portmap", "host-docker-ufw"].map((scene) =>
      readFileSync(scenePath(scene, "iptables-nft.save"), "utf8"),
    );
    const input = fc.oneof(
      ...texts.map((text) => damaged(text).map((one) => facts(one))),
      damaged(IPSETS).map((one) => facts(saveFile({ filter: sets }), one)),
    );
    fc.assert(
      fc.property(input, (listings) => {
        try {
          const netfilter = netfilterOfListings(listings);
          assert.ok(portsOf({ listeners: [22], netfilter }).some(({ port }) => port === 22));
        } catch (error) {
          if (!(error instanceof InputError)) throw error;
        }
      }),
      { seed: 1, numRuns: 900 },
    );
  });
});
