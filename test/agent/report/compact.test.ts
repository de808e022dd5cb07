import assert from "node:assert/strict";
import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { audit } from "../../../agent/audit/audit.ts";
import { judge } from "../../../agent/audit/judge.ts";
import { loadPolicy } from "../../../agent/audit/load-policy.ts";
import { readSnapshot } from "../../../agent/audit/snapshot.ts";
import { expose } from "../../../agent/exposure/expose.ts";
import { render, renderPieces } from "../../../agent/output/render.ts";
import { writeOutputFile } from "../../../agent/output/write.ts";
import { portChanges } from "../../../agent/report/changes.ts";
import { listReport } from "../../../agent/report/listing.ts";
import { readReport } from "../../../agent/report/schema.ts";
import { createPageCache } from "../../../agent/server/page-cache.ts";
import { InputError } from "../../../lib/errors.ts";
import { renderJson } from "../../../lib/json.ts";
import { nodeFacts } from "../../support/node-facts.ts";
import { PROJECT } from "../../support/processes.ts";
import { aFinding, aPort, aReport, asStored, crowdedReport, hostileReport } from "../../support/reports.ts";
import { SCENES, sceneFacts } from "../../support/scenes.ts";
import { scratch } from "../../support/scratch.ts";
import { asJson, range } from "../../support/values.ts";

// Never edit these files to make a test pass: users have reports like them.
const STORED = `${PROJECT}test/fixtures/reports/version-2.json`;
const STORED_AS_VERSION_1 = `${PROJECT}test/fixtures/reports/version-2-unpacked.json`;

const OPTIONS = { colour: false, maxSeries: 200, failOn: "never" };
const open = (text) => readReport(join(scratch({ "report.json": text }), "report.json"));
const compact = (report) => render(report, "json-compact", OPTIONS);

/** Written from the table in docs/reports.md, as a user's program would be. */
function unpackByTheManual(text) {
  const { shared, ...report } = JSON.parse(text);
  const unpack = (value, words) => {
    if (typeof value === "string") return words ? value.replace(/\{\{(\d)\}\}/g, (_, n) => words[n]) : value;
    if (typeof value !== "object") return value;
    if (Array.isArray(value)) return value.map((item) => unpack(item, words));
    if (!("$" in value))
      return Object.fromEntries(Object.entries(value).map(([key, one]) => [key, unpack(one, words)]));
    if ("first" in value) return unpack([...value.first, ...shared[value.$].slice(value.from)], words);
    if (!("port" in value)) return unpack(shared[value.$], words);
    return { ...unpack(shared[value.$], value.words && [value.port, ...value.words]), port: value.port };
  };
  assert.equal(report.schemaVersion, 2);
  return { ...unpack(report), schemaVersion: 1 };
}

async function assertComesBack(report) {
  assert.deepEqual(unpackByTheManual(await compact(report)), JSON.parse(await render(report, "json", OPTIONS)));
  assert.deepEqual(asJson(listReport(await open(await compact(report)))), asJson(listReport(report)));
  assert.equal(await render(report, "json", OPTIONS), renderJson(listReport(report)));
}

async function behindBlockList(size, ports, filter = []) {
  const entries = range(size).map((n) => `add banned 45.${n >> 15}.${(n >> 7) & 255}.${(n & 127) * 2}\n`);
  const iptables = { filter: ["-A INPUT -m set --match-set banned src -j DROP", ...filter] };
  const ipsets = `create banned hash:ip family inet\n${entries.join("")}`;
  return audit(nodeFacts({ listeners: ports, ipsets, iptables }), await loadPolicy({}));
}

describe("the compact report", () => {
  it("opens the stored sample of version 2, and loses nothing", async () => {
    const report = listReport(await readReport(STORED));
    assert.deepEqual(
      asJson(asStored(report, { hadSteps: true })),
      JSON.parse(readFileSync(STORED_AS_VERSION_1, "utf8")),
    );
    assert.deepEqual(
      report.findings[0].steps.map(({ alternative }) => alternative),
      [undefined, true, true],
    );
  });

  it("refuses a small file that stands for more than memory holds", async () => {
    const findings = range(1000).map((port) => ({ $: 0, port, words: ["x".repeat(1000)] }));
    const pattern = { id: "a", rule: "a", severity: "info", certain: true, message: "{{1}}".repeat(1000), fix: "" };
    const patterns = { ...aReport(), findings, schemaVersion: 2, shared: [pattern] };
    await assert.rejects(open(JSON.stringify(patterns)), /more than can be held in memory/);
  });

  it("gives back the report of every scene", async () => {
    const policy = await loadPolicy({});
    for (const scene of SCENES) await assertComesBack(audit(sceneFacts(scene), policy));
  });

  it("gives back any text, also one that looks like a hole or a reference", async () => {
    await assertComesBack(hostileReport());
    const piece = fc.constantFrom(
      "{",
      "}",
      "{{0}}",
      "{{1}}",
      "1",
      "80",
      "web",
      "web-80",
      "$&",
      "portscope_abc180",
      " ",
    );
    const text = fc.array(piece, { maxLength: 40, size: "max" }).map((pieces) => pieces.join(""));
    const name = fc.array(piece, { maxLength: 2 }).map((pieces) => pieces.join(""));
    const finding = fc.tuple(fc.constantFrom(0, 1, 80, 180), name, name, text, text);
    await fc.assert(
      fc.asyncProperty(fc.array(finding, { maxLength: 4 }), async (drawn) => {
        const ports = drawn.map(([port, namespace, service]) => aPort(port, { owner: { namespace, service } }));
        const findings = drawn.map(([, , , message, fix], index) => aFinding(ports[index], { message, fix }));
        await assertComesBack(aReport({ ports, findings }));
      }),
      { seed: 5, numRuns: 200 },
    );
  });

  it("takes a short item for each of many alike ports and findings", async () => {
    const holder = { pid: 7, process: "turn", exe: "/usr/bin/turn" };
    const listeners = range(1000).map((n) => ({ protocol: "udp", port: 20000 + n, holder }));
    const facts = nodeFacts({ listeners });
    const report = judge(facts, expose(facts), await loadPolicy({}));
    await assertComesBack(report);
    assert.deepEqual([report.findings.length, listReport(report).findings.length], [1, 1000]);
    assert.ok((await compact(report)).length < 80 * 1000);
    await assertComesBack(crowdedReport(50));
    const entries = async (count) => JSON.parse(await compact(crowdedReport(count))).shared.length;
    assert.equal(await entries(500), await entries(1));
  });

  it("gives back the stored snapshots", async () => {
    for (const version of [1, 2]) {
      const facts = await readSnapshot(`${PROJECT}test/fixtures/snapshot-v${version}.json`);
      await assertComesBack(audit(facts, await loadPolicy({})));
    }
  });

  it("gives back groups that take turns, groups of ranges, and groups with any name", async () => {
    const policy = await loadPolicy({});
    const nat = range(40).map(
      (n) =>
        `-A PREROUTING -p tcp -m tcp --dport ${20000 + 4 * n}:${20001 + 4 * n} -j DNAT --to-destination 10.9.9.9:80`,
    );
    for (const name of ["turn", "{{0}}", "{", "20000", "a{{1}}"]) {
      const holder = { pid: 7, process: name, exe: `/usr/bin/${name}` };
      const listeners = ["tcp", "udp"].flatMap((protocol) =>
        range(40).map((n) => ({ protocol, port: 9000 + n, holder })),
      );
      const facts = nodeFacts({ listeners, iptables: { nat } });
      const grouped = judge(facts, expose(facts), policy);
      assert.ok(grouped.findings.some(({ group }) => group?.width));
      await assertComesBack(grouped);
    }
  });

  it("writes a block list once, although each port has an exception of its own", async () => {
    const own = range(10).map((n) => `-A INPUT -s 9.9.9.${2 * n} -p tcp -m tcp --dport ${8000 + n} -j DROP`);
    const report = await behindBlockList(
      2000,
      range(12).map((n) => 8000 + n),
      own,
    );
    await assertComesBack(report);
    assert.equal((await compact(report)).split('"45.0.3.8/32"').length, 2);
  });

  it("either refuses a damaged file, or can render and compare it", async () => {
    const stored = JSON.parse(readFileSync(STORED, "utf8"));
    const whole = listReport(await readReport(STORED));
    let values = 0;
    JSON.stringify(stored, (_, value) => ++values && value);
    const wrong = fc.oneof(
      fc.jsonValue({ maxDepth: 1 }),
      fc.nat(40),
      fc.record({ $: fc.nat(40) }),
      fc.constant("{{7}}"),
    );
    await fc.assert(
      fc.asyncProperty(fc.noBias(fc.nat(values - 1)), wrong, async (place, damage) => {
        let index = 0;
        const text = JSON.stringify(stored, (_, value) => (index++ === place ? damage : value));
        const report = await open(text).catch((error) => assert.ok(error instanceof InputError, error));
        if (report === undefined) return;
        for (const format of ["table", "json", "json-compact", "prometheus"]) await render(report, format, OPTIONS);
        portChanges(whole, listReport(report));
      }),
      { seed: 3, numRuns: 200 },
    );
  });

  it("refuses a reference to itself", async () => {
    const text = JSON.stringify({ ...aReport(), schemaVersion: 2, shared: [[{ $: 0 }]] });
    await assert.rejects(open(text), /shared: lacks an entry that a \$ refers to/);
  });
});

describe("a report of version 1 in which a long list recurs", () => {
  let report;
  before(async () => {
    report = await behindBlockList(
      20_000,
      range(12).map((n) => 8000 + n),
    );
  });

  for (const [how, piecesOf] of [
    ["--audit", () => renderPieces(report, "json", OPTIONS)],
    ["the agent", () => createPageCache(OPTIONS).of(report, "json")],
  ]) {
    it(`is written in pieces by ${how}, and read with the list once in memory`, async () => {
      const path = join(scratch(), "report.json");
      const pieces = await piecesOf();
      assert.ok(typeof pieces !== "string" && !Array.isArray(pieces));
      await writeOutputFile(path, pieces);
      assert.ok(statSync(path).size > 2 ** 24);
      const { ports, findings } = listReport(await readReport(path));
      assert.deepEqual([ports[11], findings], asJson([report.ports[11], report.findings]));
      assert.equal(
        new Set(ports.flatMap(({ reach }) => reach.flatMap(({ except }) => (except ? [except] : [])))).size,
        1,
      );
    });
  }

  it("names the cause when it is cut short or has a wrong value", async () => {
    const text = await render(report, "json", OPTIONS);
    await assert.rejects(open(text.slice(0, -1000)), /report\.json: cannot read the report: .*cut short/);
    await assert.rejects(open(text.replace('"port": 8003', '"port": 80003')), /report\.json: ports\[3\]\.port: /);
  });
});
