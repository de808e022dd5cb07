import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { renderMetrics } from "../../../agent/output/metrics.ts";
import { writeOutputFile } from "../../../agent/output/write.ts";
import { listReport } from "../../../agent/report/listing.ts";
import { bodyOf, compactBodyOf, compactHeadOf, headOf } from "../../../agent/report/report-file.ts";
import { followReport } from "../../../agent/server/follow-report.ts";
import { readForMetrics } from "../../../agent/server/without-prose.ts";
import { recordedLog } from "../../support/log.ts";
import { crowdedReport } from "../../support/reports.ts";
import { scratch } from "../../support/scratch.ts";

const listed = (status) => ({ ...status, report: listReport(status.report) });

const AGENT = {
  intervalSeconds: 100,
  scans: 1,
  scanFailures: 0,
  scanDurationSeconds: 0.1,
  collectorDurationSeconds: {},
  policy: { hash: "built-in", lastReloadSuccessful: true },
};

function follower() {
  const path = join(scratch(), "report.json");
  const { log, lines } = recordedLog();
  async function write({ ports = 2, secondsAgo = 0, ...changes } = {}) {
    const collectedAt = new Date(Date.now() - secondsAgo * 1000).toISOString();
    const report = { ...crowdedReport(ports), collectedAt, agent: AGENT, ...changes };
    await writeOutputFile(path, [headOf(report), ...bodyOf(report)]);
    return report;
  }
  return { path, lines, write, status: followReport(path, 10_000, log) };
}

describe("following a report file", () => {
  it("has no report until the file comes", async () => {
    const { status, write, lines } = follower();
    assert.equal((await status()).report, undefined);
    assert.match(lines[0], /report\.json does not exist/);
    const report = await write();
    assert.deepEqual(listed(await status()), { report });
  });

  it("reads only the first line while the rest is unchanged", async () => {
    const { status, write } = follower();
    await write();
    const first = await status();
    const report = await write({ agent: { ...AGENT, scans: 2 }, complete: false });
    assert.deepEqual(listed(await status()), { report });
    assert.equal((await status()).report.ports, first.report.ports);
    await write({ ports: 3 });
    assert.equal((await status()).report.ports.length, 3);
  });

  it("gives the same metrics when it leaves out the messages and fixes", async () => {
    const path = join(scratch(), "report.json");
    const report = crowdedReport(30);
    await writeOutputFile(path, [compactHeadOf(report), compactBodyOf(report)]);
    const lean = listReport(await readForMetrics(path));
    assert.deepEqual(new Set(lean.findings.map(({ message }) => message)), new Set([""]));
    assert.equal(
      await renderMetrics(lean, { maxSeries: 40 }),
      await renderMetrics(listReport(report), { maxSeries: 40 }),
    );
  });

  it("is stale after three of the agent's intervals and a minute", async () => {
    const { status, write } = follower();
    await write({ secondsAgo: 300 });
    assert.equal((await status()).problem, undefined);
    for (const changes of [{ secondsAgo: 361 }, { secondsAgo: -3600 }, { secondsAgo: 91, agent: undefined }]) {
      await write(changes);
      const { report, problem } = await status();
      assert.match(problem, /stale/);
      assert.deepEqual([report.complete, report.findings.length], [false, 2]);
    }
  });

  it("keeps the last findings when the file is damaged or gone, and recovers", async () => {
    const { status, write, path } = follower();
    for (const spoil of [() => writeOutputFile(path, [Buffer.from('{"ports": [')]), () => rmSync(path)]) {
      await write();
      assert.equal((await status()).report.complete, true);
      await spoil();
      const { report, problem } = await status();
      assert.match(problem, /stale/);
      assert.deepEqual([report.complete, report.findings.length], [false, 2]);
    }
  });
});
