import assert from "node:assert/strict";
import { walkHintsOf } from "../../../agent/exposure/reachability.ts";
import { parseRuleset } from "../../../lib/ruleset/parse.ts";
import { nodeFacts } from "../../support/node-facts.ts";

describe("the sockets that a walk depends on", () => {
  const listeners = [80, 443].map((port) => ({ port, transparent: port === 443 }));
  for (const [match, ports] of [
    ["-m comment --comment socket", []],
    ["-m socket --transparent", [443]],
    ["-m socket --nowildcard --transparent", [443]],
    ["-m socket", [80, 443]],
  ]) {
    it(`are [${ports}] under ${match}`, () => {
      const facts = nodeFacts({ listeners, iptables: { mangle: [`-A PREROUTING -p tcp ${match} -j ACCEPT`] } });
      assert.deepEqual(
        walkHintsOf(facts, parseRuleset(facts.netfilter)).sockets.map(({ port }) => port),
        ports,
      );
    });
  }
});
