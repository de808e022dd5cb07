import assert from "node:assert/strict";
import fc from "fast-check";
import { expose } from "../../../agent/exposure/expose.ts";
import { computeReachability } from "../../../agent/exposure/reachability.ts";
import { createJourneyKeeper } from "../../../agent/walk/kept-journeys.ts";
import { createRulesetParser } from "../../../lib/ruleset/parse.ts";
import { nodeFacts } from "../../support/node-facts.ts";
import { range } from "../../support/values.ts";

const COUNT = 130;
const forwards = range(COUNT).flatMap((n) => [
  `-A PORTS -p tcp -m tcp --dport ${20_000 + n} -j TO${n}`,
  `-A ADDRESSES -d 100.70.0.${n + 1} -p tcp -m tcp --dport 443 -j TO${n}`,
  `-A TO${n} -p tcp -j DNAT --to-destination 10.244.0.${n + 2}:${8000 + n}`,
]);
const guards = range(COUNT).map((n) => `-A GUARD -s 12.0.0.0/8 -p tcp -m tcp --dport ${8000 + n} -j DROP`);
const jumps = ["-A PREROUTING -j ADDRESSES", "-A PREROUTING -m addrtype --dst-type LOCAL -j PORTS"];
const banned = `create banned hash:net\n${range(80)
  .map((n) => `add banned 45.0.0.${3 * n}\n`)
  .join("")}`;

/** Rules that may be added, at the start or at the end of their chain. 20,008 and 100.70.0.36 begin a shard. */
const EXTRAS = {
  nat: [
    "-A PORTS -p tcp -m tcp --dport 20005:20070 -j DNAT --to-destination 10.244.1.1",
    "-A PORTS -p tcp -m tcp --dport 20008 -j RETURN",
    "-A PORTS -p tcp -m tcp --dport 20191 -j TO3",
    "-A PORTS -p udp -m udp --dport 20007 -j DNAT --to-destination 10.244.1.2",
    "-A PORTS -s 13.0.0.0/8 -j RETURN",
    "-A ADDRESSES -d 100.70.0.0/25 -p tcp -m tcp --dport 80 -j TO5",
    "-A ADDRESSES -p tcp -m tcp --dport 81 -j TO6",
    "-A TO8 -p tcp -j DNAT --to-destination 10.244.1.3:8100",
    "-A TO100 -s 14.0.0.0/8 -j RETURN",
    "-A TO69 -m bpf --bytecode 1 -j RETURN",
  ],
  filter: [
    "-A GUARD -p tcp -m tcp --dport 8100 -j DROP",
    "-A GUARD -p tcp -m tcp --dport 8009 -j ACCEPT",
    "-A GUARD -d 10.244.0.90 -j DROP",
    "-A GUARD -m set --match-set banned src -j DROP",
    "-A INPUT -p tcp -m tcp --dport 22 -s 15.0.0.0/8 -j DROP",
  ],
};

const nodeWith = ({ nat = [], filter = [] }) =>
  nodeFacts({
    listeners: [22, 20_008, 20_200],
    ipsets: banned,
    iptables: { nat: [...jumps, ...forwards, ...nat], filter: ["-A FORWARD -j GUARD", ...guards, ...filter] },
  });

/** As the collector does, it leaves every other chain and rule the very same object. */
function withChain(facts, table, name, change) {
  const inTable = (one) => ({
    ...one,
    chains: one.chains.map((chain) => (chain.name === name ? { ...chain, rules: change(chain.rules) } : chain)),
  });
  const tables = facts.netfilter.tables.map((one) => (one.name === table ? inTable(one) : one));
  return { ...facts, netfilter: { ...facts.netfilter, tables } };
}

const extras = Object.entries(EXTRAS).flatMap(([table, lines]) =>
  lines.map((line) => {
    const name = line.split(" ")[1];
    const { chains } = nodeWith({ [table]: [line] }).netfilter.tables.find((one) => one.name === table);
    return { table, name, rule: chains.find((chain) => chain.name === name).rules.at(-1) };
  }),
);

function toggled(facts, index, isFirst) {
  const { table, name, rule } = extras[index];
  return withChain(facts, table, name, (rules) =>
    rules.includes(rule) ? rules.filter((one) => one !== rule) : isFirst ? [rule, ...rules] : [...rules, rule],
  );
}

/** Gives the ports of each state in turn, and how many forwards it had to follow for them. */
function createAgent() {
  const [parse, keeper, seen] = [createRulesetParser(), createJourneyKeeper(), new Set()];
  return (facts) => {
    const before = seen.size;
    const counting = (kernel, parts, pass) =>
      keeper(kernel, parts, (keeping) => {
        const takeJourney = (packets, budget) => {
          const journey = keeping.takeJourney(packets, budget);
          for (const outcome of journey.outcomes) if (outcome.flow.state.translatedBy) seen.add(outcome);
          return journey;
        };
        return pass(keeping.takeJourney ? { ...keeping, takeJourney } : keeping);
      });
    const { ports, coverage } = expose(facts, computeReachability(facts, parse(facts.netfilter), undefined, counting));
    assert.doesNotMatch(JSON.stringify(coverage.gaps), /too many cases/);
    return { ports, followed: seen.size - before };
  };
}

const inOneWalk = (facts) =>
  expose(
    facts,
    computeReachability(facts, undefined, undefined, (kernel, _, pass) => pass(kernel)),
  ).ports;

describe("kept journeys", () => {
  it("give the ports that one whole walk does, after any changes", function () {
    this.timeout(120_000);
    const changes = fc.array(fc.tuple(fc.nat(extras.length - 1), fc.boolean()), { minLength: 8, maxLength: 8 });
    for (const steps of fc.sample(fc.noBias(changes), { seed: 1, numRuns: Number(process.env.CHANGE_ROUNDS ?? 3) })) {
      const agent = createAgent();
      let facts = nodeWith({});
      for (const [index, isFirst] of steps) {
        facts = toggled(facts, index, isFirst);
        assert.equal(JSON.stringify(agent(facts).ports), JSON.stringify(inOneWalk(facts)), JSON.stringify(steps));
      }
    }
  });

  it("are taken again only near a change", () => {
    const [agent, facts] = [createAgent(), nodeWith({})];
    const all = agent(facts).followed;
    assert.ok(all >= 2 * COUNT, `${all}`);
    const reordered = withChain(facts, "nat", "PORTS", (rules) => rules.toReversed());
    assert.equal(agent(reordered).followed, 0);
    const { followed } = agent(withChain(reordered, "nat", "TO129", () => []));
    assert.ok(followed > 0 && followed < all / 2, `${followed} of ${all}`);
  });
});
