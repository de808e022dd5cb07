// For a longer run: NETWORK_RUNS=300 NETWORK_SEED=7 test/lab/run.sh test/lab/networks/generated.test.ts
import assert from "node:assert/strict";
import fc from "fast-check";
import { networks } from "./generate.ts";
import { createRig } from "./rig.ts";

const RUNS = Number(process.env.NETWORK_RUNS ?? 20);
const SEED = Number(process.env.NETWORK_SEED ?? 1);
const MOST_SHOWN = 12;

describe("generated networks", () => {
  it("answer at the addresses that the report foretells, and at no other", async function () {
    this.timeout(RUNS * 20_000 + 120_000);
    const rig = await createRig();
    const total = { networks: 0, probes: 0, answered: 0 };
    const faults = [];
    try {
      for (const network of fc.sample(networks, { numRuns: RUNS, seed: SEED, unbiased: true })) {
        const { wrong, probes, answered } = await rig.compare(network);
        Object.assign(total, {
          networks: total.networks + 1,
          probes: total.probes + probes,
          answered: total.answered + answered,
        });
        const heading = `network ${total.networks}, with a socket on ${network.bound}: ${wrong.length} wrong`;
        if (wrong.length > 0) faults.push([heading, ...wrong.slice(0, MOST_SHOWN), network.script].join("\n"));
      }
    } finally {
      await rig.close();
    }
    console.log(`      ${JSON.stringify(total)}`);
    assert.ok(faults.length === 0, faults.join("\n\n"));
    assert.ok(total.answered > total.probes / 20, "too few packets arrived to put the verdicts to the test");
  });
});
