import assert from "node:assert/strict";
import fc from "fast-check";
import { audit } from "../../../agent/audit/audit.ts";
import { loadPolicy } from "../../../agent/audit/load-policy.ts";
import { sourcesOf } from "../../../agent/report/admitted.ts";
import { sourcesText } from "../../../agent/report/describe.ts";
import { contains } from "../../../lib/ip/ranges.ts";
import { parseRuleset } from "../../../lib/ruleset/parse.ts";
import { policyFile } from "../../support/judging.ts";
import { nodeFacts, portsOf } from "../../support/node-facts.ts";
import { range } from "../../support/values.ts";

const FIRST = 45n << 24n;
const host = (n) => `45.0.${n >> 8}.${n & 255}`;
const each = (count, rules) => range(count).flatMap((n) => rules(host(3 * n), n));
const outside = ({ reach }) => reach.find(({ address }) => address === "198.51.100.10");
const banning = (count) => ({
  listeners: [22],
  iptables: { filter: ["-A INPUT -j f2b-sshd", ...each(count, (from) => `-A f2b-sshd -s ${from}/32 -j REJECT`)] },
});

describe("a run of rules that differ only in their sources", () => {
  const words = (node) => sourcesText(outside(portsOf({ listeners: [22], ...node })[0]), 3);
  const filter = (...lines) => ({ iptables: { filter: lines.flat() } });
  const saddr = (right) => ({ match: { op: "==", left: { payload: { protocol: "ip", field: "saddr" } }, right } });
  const chain = { family: "inet", table: "t", name: "bans", type: "filter", hook: "input", prio: 0 };
  const nftables = [
    { table: { family: "inet", name: "t" } },
    { chain },
    ...each(100, (from) => ({ rule: { ...chain, chain: "bans", expr: [saddr(from), { drop: null }] } })),
  ];

  for (const [how, expected, node] of [
    ["fail2ban's", "everyone but 1,000 addresses in f2b-sshd", banning(1000)],
    ["in legacy tables", "everyone but 100 addresses in f2b-sshd", { legacy: banning(100).iptables }],
    ["in nftables", "everyone but 100 addresses in bans", { nftables: [JSON.stringify({ nftables })] }],
    [
      "that accept",
      "100 addresses in INPUT",
      filter(
        "-P INPUT DROP",
        each(100, (from) => `-A INPUT -s ${from} -j ACCEPT`),
      ),
    ],
    [
      "with a comment and a log rule each",
      "everyone but 100 addresses in INPUT",
      filter(
        each(100, (from, n) => [
          `-A INPUT -s ${from} -j LOG`,
          `-A INPUT -s ${from} -m comment --comment n${n} -j DROP`,
        ]),
      ),
    ],
    [
      "that jump, in turn for two protocols",
      "everyone but 100 addresses in INPUT",
      filter(
        "-A BAN -j DROP",
        each(100, (from) => ["tcp", "udp"].map((one) => `-A INPUT -s ${from} -p ${one} -j BAN`)),
      ),
    ],
  ])
    it(`reads as a set: ${how}`, () => assert.equal(words(node), `from ${expected}`));

  it("reads as a set where it is the elements of a verdict map, whose catch-all comes last", () => {
    const verdicts = each(100, (from, n) => [[from, n < 60 ? { drop: null } : { accept: null }]]);
    const withMap = (set) => {
      const expr = [{ vmap: { key: saddr().match.left, data: { set } } }];
      const rule = { rule: { ...chain, chain: "bans", expr } };
      return words({ nftables: [JSON.stringify({ nftables: [...nftables.slice(0, 2), rule] })] });
    };
    assert.equal(withMap(verdicts), "from everyone but a list of 60 addresses");
    assert.equal(withMap([["*", { drop: null }], ...verdicts]), "from a list of 40 addresses");
  });

  it("reads as a set on each port where it is an ipset of addresses and ports", () => {
    const entries = each(100, (from, n) => `add pairs ${from},tcp:${n < 60 ? 22 : n < 99 ? 80 : 443}\n`);
    const ports = portsOf({
      listeners: [22, 80, 443, 8080],
      ipsets: `create pairs hash:ip,port family inet\n${entries.join("")}`,
      ...filter("-A INPUT -m set --match-set pairs src,dst -j DROP"),
    });
    assert.deepEqual(
      ports.map(outside).map((reach) => (reach.verdict === "open" ? "open" : sourcesText(reach))),
      [
        "from everyone but 60 addresses in the set pairs",
        "from everyone but 39 addresses in the set pairs",
        "from everyone but 45.0.1.41/32",
        "open",
      ],
    );
  });

  it("decides every packet as the rules do one by one", () => {
    const rule = fc.record({
      from: fc.nat(2047),
      hostBits: fc.constantFrom(...Array(250).fill(0), 2, 6, 32),
      port: fc.constantFrom(0, 0, 0, 0, 0, 22),
      target: fc.constantFrom("DROP", "DROP", "DROP", "ACCEPT", "ACCEPT", "FLIP", "FLIP", "RETURN"),
    });
    const text = ({ from, hostBits, port, target }) =>
      `-A LIST${hostBits === 32 ? " -m mark --mark 0x1" : ` -s ${host((from >> hostBits) << hostBits)}/${32 - hostBits}`}${port ? ` -p tcp -m tcp --dport ${port}` : ""} -j ${target}`;
    function isAccepted(rules, sender, to) {
      let isMarked = false;
      for (const { from, hostBits, port, target } of rules) {
        if ((hostBits === 32 ? !isMarked : from >> hostBits !== sender >> hostBits) || (port && port !== to)) continue;
        if (target === "RETURN") break;
        if (target !== "FLIP") return target === "ACCEPT";
        isMarked = !isMarked;
      }
      return !isMarked;
    }
    let joined = 0;
    const agrees = (rules) => {
      const around = ["-A INPUT -j LIST", "-A INPUT -m mark --mark 0x1 -j DROP", "-A FLIP -j MARK --set-xmark 0x1/0x0"];
      const node = { listeners: [22, 80], ...filter(around, rules.map(text)) };
      const { tables } = parseRuleset(nodeFacts(node).netfilter);
      if (tables[0].chains.get("LIST").rules.length < rules.length) joined++;
      for (const port of portsOf(node)) {
        const sources = sourcesOf(outside(port));
        assert.deepEqual(
          range(2048).filter((sender) => contains(sources, FIRST + BigInt(sender))),
          range(2048).filter((sender) => isAccepted(rules, sender, port.port)),
        );
      }
    };
    const runs = { seed: Number(process.env.SEED ?? 1), numRuns: Number(process.env.RUNS ?? 10), unbiased: true };
    fc.assert(fc.property(fc.array(rule, { minLength: 400, maxLength: 500 }), agrees), { ...runs, endOnFailure: true });
    assert.ok(joined > runs.numRuns / 4, `only ${joined} chains had a run`);
  });

  for (const count of [3, 100])
    it(`is not named in the entry that a fix offers, so lifting one of ${count} bans raises nothing`, async () => {
      const allowing = (entries) => loadPolicy({ file: policyFile(`version: 1\nallow:\n${entries.join("\n")}\n`) });
      const [{ fix }] = audit(nodeFacts(banning(count)), await allowing(["  - { ports: 1 }"])).findings.filter(
        ({ fix }) => fix.includes("under allow"),
      );
      const entries = fix.match(/^ +- \{.*/gm);
      assert.deepEqual(entries, ["  - { ports: 22, owner: { exe: /usr/bin/server } }"]);
      assert.deepEqual(audit(nodeFacts(banning(count - 1)), await allowing(entries)).findings, []);
    });
});
