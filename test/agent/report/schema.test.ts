import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import fc from "fast-check";
import * as z from "zod";
import { OUTPUT_FORMATS, render } from "../../../agent/output/render.ts";
import { portChanges } from "../../../agent/report/changes.ts";
import { listReport } from "../../../agent/report/listing.ts";
import { readReport, reportSchema } from "../../../agent/report/schema.ts";
import { InputError } from "../../../lib/errors.ts";
import { PROJECT } from "../../support/processes.ts";
import { aPort, aReport, asStored } from "../../support/reports.ts";
import { scratch } from "../../support/scratch.ts";

// Never edit this file to make a test pass: users have reports like it.
const STORED = `${PROJECT}test/fixtures/reports/version-1.json`;
const jsonIn = (path) => JSON.parse(readFileSync(path, "utf8"));
const open = (content) => readReport(`${scratch({ "report.json": content })}/report.json`);
const openJson = (value) => open(JSON.stringify(value, undefined, 2));

describe("reading a report", () => {
  it("opens the stored report of version 1, and loses nothing", async () => {
    const report = listReport(await readReport(STORED));
    assert.deepEqual(asStored(report, { hadSteps: false }), jsonIn(STORED));
    const named = report.ports.flatMap(({ findings = [] }) => findings);
    assert.deepEqual(new Set(named), new Set(report.findings.map(({ id }) => id)));
  });

  it("opens a report with fields that a later version added", async () => {
    const later = aReport({ added: 1, ports: [aPort(22, { added: {}, owner: { pid: 1, added: "x" } })] });
    assert.deepEqual(await openJson(later), aReport({ ports: [aPort(22, { owner: { pid: 1 } })] }));
  });

  it("refuses a newer format, and says only that", async () => {
    await assert.rejects(openJson({ schemaVersion: 3, ports: "elsewhere" }), (error) => {
      assert.ok(error instanceof InputError);
      assert.match(error.message, /^.*\n.*report\.json:2: schemaVersion: 3 is newer than .*Upgrade portscope$/);
      return true;
    });
  });

  it("says what a report is when given another file", async () => {
    await assert.rejects(openJson({ kind: "Pod" }), /A report is what `portscope --audit --output json` writes/);
  });

  it("names the key of a wrong value", async () => {
    await assert.rejects(openJson(aReport({ ports: [aPort(70000)] })), /report\.json:\d+: ports\[0\]\.port: /);
  });

  it("either refuses a damaged report, or can render and compare it", async () => {
    const stored = listReport(await readReport(STORED));
    const damage = fc.tuple(fc.nat(), fc.jsonValue({ maxDepth: 1 }));
    let values = 0;
    JSON.stringify(stored, (_, value) => ++values && value);
    await fc.assert(
      fc.asyncProperty(damage, async ([place, wrong]) => {
        let index = 0;
        const text = JSON.stringify(stored, (_, value) => (index++ === place % values ? wrong : value));
        const report = await open(text).catch((error) => assert.ok(error instanceof InputError, error));
        if (report === undefined) return;
        for (const format of OUTPUT_FORMATS) await render(report, format, { colour: false, maxSeries: 200 });
        portChanges(stored, listReport(report));
      }),
      { seed: 3, numRuns: 150 },
    );
  });

  it("is described by schemas/report.schema.json", () => {
    const path = `${PROJECT}schemas/report.schema.json`;
    const schema = z.toJSONSchema(reportSchema, { io: "input" });
    if (process.env.UPDATE_SCHEMA) writeFileSync(path, JSON.stringify(schema));
    assert.deepEqual(jsonIn(path), schema, "Run this test with UPDATE_SCHEMA=1, and format the file.");
  });
});
