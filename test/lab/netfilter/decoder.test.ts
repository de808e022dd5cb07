// Holds the decoder against `nft -j`: a rule must mean the same in the rule model, whichever of the two listed it.
// For a longer run: DECODER_RUNS=200 DECODER_SEED=7 test/lab/run.sh test/lab/netfilter/decoder.test.ts
import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import fc from "fast-check";
import { tablesInListings } from "../../../agent/audit/format-1/nft-listing.ts";
import { parseRuleset } from "../../../lib/ruleset/parse.ts";
import { PORTSCOPE } from "../../support/processes.ts";
import { SCENES, scenePath } from "../../support/scenes.ts";
import { ruleScripts } from "../differential/generate.ts";
import { createHost } from "../support/host.ts";
import { ruleTools } from "../support/rule-tools.ts";

const RUNS = Number(process.env.DECODER_RUNS ?? 20);
const FIXTURES = ["test/fixtures/netfilter/rules.nft", ...SCENES.map((scene) => scenePath(scene, "nft.rules"))].filter(
  existsSync,
);
const NFT_INPUT = /^nft -f - <<'END'\n(.*?)\nEND/gms;
/** The matches that nft leaves out of a listing, because it takes them for ones that it added itself. */
const MAY_BE_HIDDEN = /"field":"(family|protocol)"|"attribute":"type"/;
/** These also ask that the packet is tracked, or that it came in a frame. */
const HIDDEN_WITH_GUARD = [
  [/ct (l3proto|protocol)/, /"field":"connectionState"/],
  [/ether type/, /"field":"inputInterface"/],
];

/** Less the words for people, and the order of what has none. */
function canonical(value) {
  return JSON.stringify(value, (key, item) => {
    if (key === "what" || key === "chain") return key === "chain" ? item.replace(/\0.*/, "") : undefined;
    if (item?.operator === "|" && item.left.kind === "constant" && item.right.kind === "constant")
      return { kind: "constant", value: item.left.value | item.right.value };
    if (key === "elements") return item.map(canonical).sort();
    return typeof item === "bigint" ? `${item}` : item;
  });
}

function meaningsOf(table) {
  const [{ chains }] = parseRuleset({ tables: [{ ...table, dialect: "nftables" }], ipsets: [] }).tables;
  return [...chains.values()]
    .flatMap(({ name, rules }) => rules.map((rule, index) => ({ place: `${name} ${index}`, rule })))
    .map(({ place, rule: { text, clauses } }) => {
      const steps = clauses.flatMap(({ conditions }, at) => conditions.map((one) => `${at} ${canonical(one)}`));
      return {
        place,
        text,
        steps: new Set([...steps, ...clauses.map(({ action }, at) => `${at} ${canonical(action)}`)]),
      };
    });
}

/** Each rule whose meanings differ, with how many were compared. */
function compare(decoded, listed) {
  const theirs = new Map(meaningsOf(listed).map((one) => [one.place, one]));
  const ours = meaningsOf(decoded);
  const differences = ours.flatMap(({ place, text, steps }) => {
    const other = theirs.get(place);
    // nft cuts a long inline chain short.
    if (other === undefined || /which nft does not print|…/.test(other.text)) return [];
    const guards = HIDDEN_WITH_GUARD.filter(([match]) => match.test(text) && !match.test(other.text));
    const hidden = [MAY_BE_HIDDEN, ...guards.map(([, guard]) => guard)];
    const isOfTable = (step) => decoded.family !== "inet" && step.includes('"field":"family"');
    const lacking = [...other.steps].filter((step) => !steps.has(step) && !isOfTable(step));
    const added = [...steps].filter((step) => !other.steps.has(step) && !hidden.some((one) => one.test(step)));
    return lacking.length + added.length === 0 ? [] : [{ decoded: text, listed: other.text, lacking, added }];
  });
  return { differences, count: ours.length };
}

describe("the decoder and nft's own listing", () => {
  let host;
  beforeEach(async () => {
    host = await createHost();
    await host.sh("ip link add eth0 type veth peer name eth1; ip link add cni0 type bridge");
  });
  afterEach(() => host.close());

  const generated = fc
    .sample(ruleScripts, { numRuns: RUNS, seed: Number(process.env.DECODER_SEED ?? 1) })
    .flatMap((script) => [...script.matchAll(NFT_INPUT)])
    .map(([, table], index) => table.replace(/^(table \w+) \w+/, `$1 t${index}`));
  const inputs = [...FIXTURES.map((path) => readFileSync(path, "utf8")), ...generated];

  for (const [writer, age] of [["this machine's"], ["Debian 11's", "old"], ["Debian 13's", "new"]]) {
    it(`agree on the rules that ${writer} nft writes`, async () => {
      const nft = age === undefined ? "nft" : `${ruleTools(age, ["nft"])}/nft`;
      // A version refuses the tables that are too new for it.
      const load = `while IFS= read -rd '' table; do ${nft} -f - <<<"$table" 2>/dev/null || true; done`;
      await host.sh(load, inputs.map((input) => `${input}\0`).join(""));
      const { tables } = JSON.parse(await host.output([PORTSCOPE, "snapshot"])).netfilter;
      // Debian 11's nft prints no whole JSON for these rules.
      const listings = tablesInListings([await host.output([age === "old" ? "nft" : nft, "-j", "list", "ruleset"])]);
      const results = tables.map((table) =>
        compare(
          table,
          listings.find(({ family, name }) => family === table.family && name === table.name),
        ),
      );
      assert.deepEqual(
        results.flatMap(({ differences }) => differences),
        [],
      );
      const count = results.reduce((sum, result) => sum + result.count, 0);
      assert.ok(count > (age === "old" ? 1 : 10) * RUNS, `only ${count} rules were compared`);
    });
  }
});
