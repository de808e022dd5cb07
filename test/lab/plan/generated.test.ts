// For a longer run: PLAN_RUNS=200 PLAN_SEED=7 test/lab/run.sh test/lab/plan/generated.test.ts
import assert from "node:assert/strict";
import { join } from "node:path";
import fc from "fast-check";
import { claimFor } from "../../support/claims.ts";
import { PORTSCOPE } from "../../support/processes.ts";
import { scratch } from "../../support/scratch.ts";
import { ruleScripts } from "../differential/generate.ts";
import { createRig } from "../differential/rig.ts";
import { PORTS } from "../differential/vocabulary.ts";
import { foretells } from "./support.ts";

const RUNS = Number(process.env.PLAN_RUNS ?? 6);
const SEED = Number(process.env.PLAN_SEED ?? 1);
const INPUT = /^(nft|ip6?tables)(?: -f -|-nft-restore --noflush) <<'END'\n(.*?)\nEND/gms;

/** One file from another draw. Its tables have the names of the node's, so it may add to those or replace them. */
function changeOf(script, pick, flushes) {
  const inputs = [...script.matchAll(INPUT)];
  const [, tool, drawn] = inputs[pick % inputs.length] ?? ["", "nft", ""];
  // Most drawn rules decide little, so one more shuts a drawn port.
  const port = PORTS[pick % PORTS.length];
  const text =
    tool === "nft"
      ? `${drawn}\ntable inet shut { chain early { type filter hook prerouting priority -350; iif eth0 tcp dport ${port} drop; }; }`
      : `${drawn}\n*raw\n-I PREROUTING -i eth0 -p tcp --dport ${port} -j DROP\nCOMMIT`;
  if (tool === "nft")
    return { flags: ["--nft", "-"], command: "nft -f -", text: `${flushes ? "flush ruleset\n" : ""}${text}\n` };
  const keeps = flushes ? [] : ["--noflush"];
  return { flags: [`--${tool}`, "-", ...keeps], command: `${tool}-restore ${keeps}`, text: `${text}\n` };
}

describe("a generated change to a generated node", () => {
  it("does to real packets what plan foretold", async function () {
    this.timeout(RUNS * 60_000);
    const rig = await createRig();
    const { node } = rig;
    const snapshot = join(scratch(), "node.json");
    const total = { made: 0, refused: 0, flipped: 0 };
    try {
      const draws = fc.sample(fc.tuple(ruleScripts, ruleScripts, fc.nat(), fc.boolean()), {
        numRuns: RUNS,
        seed: SEED,
      });
      for (const [index, [script, other, pick, flushes]] of draws.entries()) {
        const { flags, command, text } = changeOf(other, pick, flushes);
        const story = `${script}\n# The change, by ${command}:\n${text}`;
        const before = await rig.compare(script);
        if (before.refusal) continue;
        await node.run([PORTSCOPE, "snapshot", "--output-file", snapshot]);
        const source = index % 2 ? ["--snapshot", snapshot] : [];
        const planned = await node.run([PORTSCOPE, "plan", "--output", "json", ...flags, ...source], { input: text });
        const real = await node.run(["sh", "-c", command], { input: text });
        assert.equal(planned.code === 2, real.code !== 0, `${story}\n${planned.stderr}${planned.stdout}${real.stderr}`);
        total[real.code === 0 ? "made" : "refused"]++;
        if (real.code !== 0) continue;
        const forecast = JSON.parse(planned.stdout);
        assert.doesNotMatch(forecast.notSeen.join("\n"), /rebuilt|copy/, story);

        // The rig holds each of these verdicts against real packets.
        const after = await rig.compare(`${script}\n${command} <<'END'\n${text}END`);
        assert.deepEqual([before.wrong, after.wrong], [[], []], story);
        const said = (probe) => [before, after].map(({ ports }) => claimFor(ports, probe));
        const flipped = rig.probes.filter(
          (probe) => !probe.indirect && /^(true,false|false,true)$/.test(`${said(probe)}`),
        );
        total.flipped += flipped.length;
        assert.deepEqual(
          flipped.filter((probe) => !foretells(forecast, probe, said(probe)[1])),
          [],
          story,
        );

        // And it foretold nothing else: all that it lists is in the audits of before and after.
        const paths = ({ ports }, { protocol, port }) =>
          ports
            .filter((one) => one.protocol === protocol && one.port <= port && port <= (one.portEnd ?? one.port))
            .map(({ kind, port, portEnd, reach, indirect }) => JSON.stringify([kind, port, portEnd, reach, indirect]));
        const idle = forecast.changes.filter(
          (one) => paths(before, one).length > 0 && `${paths(before, one)}` === `${paths(after, one)}`,
        );
        assert.deepEqual(idle, [], story);
      }
    } finally {
      await rig.close();
    }
    console.log(`      ${JSON.stringify(total)}`);
    assert.ok(total.made >= RUNS / 2 && total.flipped > 0, "too few changes were put to the test");
  });
});
