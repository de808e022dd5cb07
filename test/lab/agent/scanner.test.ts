import assert from "node:assert/strict";
import { mock } from "node:test";
import { parseCommandLine } from "../../../agent/cli/parse.ts";
import { createScanner } from "../../../agent/daemon/scanner.ts";
import { BUILT_IN_POLICY } from "../../../agent/policy/policy.ts";
import { recordedLog } from "../../support/log.ts";

describe("the agent's scanner", () => {
  it("counts a scan that throws, keeps the last report as incomplete and then stale, and recovers", async () => {
    const { log, lines } = recordedLog();
    let policy = BUILT_IN_POLICY;
    const policies = { current: () => ({ policy, lastReloadSuccessful: true }) };
    const scanner = createScanner(parseCommandLine([], {}).settings, policies, log);
    const stateAfterScan = async () => {
      await scanner.scan();
      const { report, problem } = scanner.status();
      return [report.agent.scans, report.agent.scanFailures, report.complete, /stale/.test(problem)];
    };
    assert.deepEqual(await stateAfterScan(), [1, 0, true, false]);

    // No real input makes an audit throw, so this stands in for a fault of our own.
    policy = { ...BUILT_IN_POLICY, allow: null };
    assert.deepEqual(await stateAfterScan(), [2, 1, false, false]);
    const later = performance.now() + 100_000;
    const clock = mock.method(performance, "now", () => later);
    assert.deepEqual(await stateAfterScan().finally(() => clock.mock.restore()), [3, 2, false, true]);

    policy = BUILT_IN_POLICY;
    assert.deepEqual(await stateAfterScan(), [4, 2, true, false]);
    assert.deepEqual(lines.join("").match(/The scan failed|Scans work again/g), [
      "The scan failed",
      "Scans work again",
    ]);
    scanner.close();
  });
});
