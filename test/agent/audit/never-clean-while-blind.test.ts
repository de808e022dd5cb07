// The promise itself: whatever goes unseen, no port that was open is called blocked, and the exit code is not 0.

import assert from "node:assert/strict";
import fc from "fast-check";
import { audit } from "../../../agent/audit/audit.ts";
import { loadPolicy } from "../../../agent/audit/load-policy.ts";
import { readSnapshot } from "../../../agent/audit/snapshot.ts";
import { exitCodeOf } from "../../../agent/cli/exit-code.ts";
import { COLLECTOR_NAMES } from "../../../collectors/registry.ts";
import { withLegacyRules } from "../../support/added-tables.ts";
import { CALICO_SCENES, calicoFactsWithApi } from "../../support/calico-scenes.ts";
import { CILIUM_SCENES, ciliumFacts, ciliumFactsWithApi } from "../../support/cilium-scenes.ts";
import { markingByChance } from "../../support/intricate.ts";
import { OVN_SCENE_NAMES, ovnFacts } from "../../support/ovn-scenes.ts";
import { PROJECT } from "../../support/processes.ts";
import { SCENES, sceneFacts } from "../../support/scenes.ts";

const SEED = Number(process.env.SEED ?? 1);
/** The share of the single faults that is tried on each scene. With 1, a run takes several minutes. */
const SHARE = Number(process.env.SHARE ?? 0.1);
const MIXTURES = Number(process.env.MIXTURES ?? 1);

/** Each with the faults that are always tried on it. */
const NODES = [
  ...SCENES.map((name) => [name, /^netfilter/, () => sceneFacts(name)]),
  ...["ipvs-default", "ipvs-restricted"].map((name) => [
    name,
    /^ipvs/,
    () => readSnapshot(`${PROJECT}test/fixtures/guest/${name}.snapshot.json`),
  ]),
  ...OVN_SCENE_NAMES.map((name) => [name, /^(openflow|kubernetes partial)/, () => ovnFacts(name)]),
  ...CALICO_SCENES.map((name) => [name, /^(bpf|kubernetes failed)/, () => calicoFactsWithApi(name)]),
  // Each seed gives the API's objects to half of these.
  ...CILIUM_SCENES.map((name, n) => [name, /^bpf/, () => ((n + SEED) % 2 ? ciliumFacts : ciliumFactsWithApi)(name)]),
];

/** A scene that is older than a collector does not list it. */
const withStatus = (facts, name, status) => ({
  ...facts,
  collectors: [...facts.collectors.filter((state) => state.name !== name), { name, status, detail: "A fault." }],
});

/** Leaves out about half the items of each list in a collector's part. */
function thinned(part, random) {
  const thin = (value) => (Array.isArray(value) ? value.filter(() => random() < 0.5) : value);
  return (
    part &&
    Object.fromEntries(Object.entries(part).map(([key, value]) => [key, /^ephem/.test(key) ? value : thin(value)]))
  );
}

function exhausted(facts) {
  if (facts.netfilter === undefined) return facts;
  return withLegacyRules(facts, { raw: markingByChance("PREROUTING") });
}

/** All that a collector gives when it has seen only a part. */
function partly(facts, name, random) {
  if (name === "openflow") return undefined;
  if (name === "bpf") return facts.bpf && { ...facts.bpf, cilium: undefined, calico: undefined };
  return thinned(facts[name], random);
}

function faultsOf(random) {
  return [
    ["budget exhausted", exhausted],
    ...COLLECTOR_NAMES.flatMap((name) => [
      [`${name} failed`, (facts) => ({ ...withStatus(facts, name, "failed"), [name]: undefined })],
      [`${name} partial`, (facts) => ({ ...withStatus(facts, name, "partial"), [name]: partly(facts, name, random) })],
    ]),
  ];
}

/** For each protocol, port, address and interface, the verdicts of all the entries that list it. */
function verdictsOf({ ports }) {
  const verdicts = new Map();
  for (const { protocol, port, reach } of ports) {
    for (const path of reach) {
      const place = `${protocol}/${port} at ${path.address} on ${path.interface}`;
      verdicts.set(place, [...(verdicts.get(place) ?? []), path.verdict]);
    }
  }
  return verdicts;
}

describe(`never clean while blind (SEED=${SEED})`, () => {
  for (const [index, [scene, subject, read]] of NODES.entries()) {
    it(scene, async () => {
      const [draws] = fc.sample(fc.infiniteStream(fc.noBias(fc.nat(999))), { seed: SEED * 1000 + index, numRuns: 1 });
      const random = () => draws.next().value / 1000;
      const policy = await loadPolicy({});
      const facts = await read();
      const answering = [...verdictsOf(audit(facts, policy))]
        .filter(([, verdicts]) => verdicts.some((verdict) => verdict !== "blocked"))
        .map(([place]) => place);
      const faults = faultsOf(random);
      const mixtures = Array.from({ length: MIXTURES }, () => [
        ...faults.slice(1).filter(() => random() < 0.15),
        faults[1 + Math.floor(random() * (faults.length - 1))],
      ]);
      const single = faults.filter(([name]) => random() < SHARE || subject.test(name));
      const broken = [];
      for (const chosen of [...single.map((fault) => [fault]), ...mixtures]) {
        const what = chosen.map(([name]) => name).join(", ");
        const report = audit(
          chosen.reduce((damaged, [, apply]) => apply(damaged), facts),
          policy,
        );
        const verdicts = verdictsOf(report);
        const closed = answering.filter((place) => verdicts.get(place)?.every((verdict) => verdict === "blocked"));
        if (closed.length > 0) broken.push(`${what}: ${closed.length} blocked, such as ${closed[0]}`);
        if (report.complete || exitCodeOf(report, "critical") === 0) broken.push(`${what}: clean`);
      }
      assert.deepEqual(broken, []);
    });
  }
});
