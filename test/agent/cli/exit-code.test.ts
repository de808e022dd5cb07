import assert from "node:assert/strict";
import { exitCodeOf } from "../../../agent/cli/exit-code.ts";

const certain = (severity) => ({ severity, certain: true });
const uncertain = (severity) => ({ severity, certain: false });

describe("the exit code", () => {
  const CASES = [
    [0, "nothing is found", true, [], "warning"],
    [0, "findings are below --fail-on", true, [certain("warning"), uncertain("warning")], "critical"],
    [0, "nothing may fail", true, [certain("critical"), uncertain("critical")], "never"],
    [1, "a certain finding is at --fail-on", true, [certain("info")], "info"],
    [1, "a certain finding is above it, complete or not", false, [certain("critical")], "warning"],
    [3, "the only finding that counts is uncertain", true, [uncertain("critical"), certain("info")], "warning"],
    [3, "the audit is incomplete", false, [], "warning"],
    [3, "the audit is incomplete, although nothing may fail", false, [certain("critical")], "never"],
  ];
  for (const [code, when, complete, findings, failOn] of CASES) {
    it(`is ${code} when ${when}`, () => assert.equal(exitCodeOf({ complete, findings }, failOn), code));
  }
});
