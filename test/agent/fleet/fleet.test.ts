import assert from "node:assert/strict";
import { surveyFleet } from "../../../agent/fleet/fleet.ts";
import { renderFleet } from "../../../agent/fleet/render.ts";
import { HOSTILE_TEXT } from "../../support/reports.ts";

const on = (nodes, labels = {}, value = 1) => nodes.map((node) => ({ labels: { node, ...labels }, value }));
const NONE = [
  "complete",
  "age",
  "interval",
  "failing",
  "findings",
  "totals",
  "policies",
  "clusterNodes",
  "ownTargets",
  "sharedTargets",
  "withheld",
];
const survey = (series) =>
  surveyFleet({ ...Object.fromEntries(NONE.map((key) => [key, []])), time: 1769850000, warnings: [], ...series });
const NODES = Array.from({ length: 300 }, (_, index) => `node-${index + 1}`);
const GRADE = { rule: "wildcard-bind", severity: "warning", certain: "true" };
const REDIS = { ...GRADE, id: "wildcard-bind/tcp/6379/redis.service", protocol: "tcp", port: "6379" };

describe("fleet", () => {
  const large = survey({
    clusterNodes: on(NODES),
    complete: [...on(NODES.slice(0, 298)), ...on(["node-299"], {}, 0)],
    failing: on(["node-299"], { collector: "netfilter", status: "failed" }),
    findings: [...on(NODES.slice(0, 20), REDIS), ...on(["node-21"], { ...REDIS, severity: "critical" })],
  });

  it("groups a finding over nodes, and names the missing and the blind", () => {
    assert.equal(
      renderFleet(large, "table", false),
      `CRITICAL wildcard-bind/tcp/6379/redis.service
  21 nodes: node-1, node-2, node-3, node-4, node-5, node-6, node-7, node-8, node-9, node-10,
  node-11, node-12 and 9 more

MISSING: no agent is scraped
  node-300

BLIND: incomplete audit (netfilter failed)
  node-299

298 of 300 nodes covered; 1 critical.
`,
    );
  });

  it("keeps its JSON fields and CSV columns", () => {
    assert.deepEqual(JSON.parse(renderFleet(large, "json", false)), {
      schemaVersion: 1,
      queriedAt: "2026-01-31T09:00:00.000Z",
      complete: false,
      expected: 300,
      covered: NODES.slice(0, 298),
      missing: [{ node: "node-300", reason: "no agent is scraped" }],
      blind: [{ node: "node-299", reason: "incomplete audit (netfilter failed)" }],
      findings: [{ ...REDIS, severity: "critical", certain: true, port: 6379, nodes: NODES.slice(0, 21) }],
      unlisted: [],
      warnings: [],
      policies: [],
    });
    assert.deepEqual(renderFleet(large, "csv", false).split("\n"), [
      "type,id,rule,severity,certain,protocol,port,node_count,nodes,detail",
      `finding,${REDIS.id},wildcard-bind,critical,true,tcp,6379,21,${NODES.slice(0, 21).join(" ")},`,
      "missing,,,,,,,1,node-300,no agent is scraped",
      "blind,,,,,,,1,node-299,incomplete audit (netfilter failed)",
      `covered,,,,,,,298,${NODES.slice(0, 298).join(" ")},`,
      "",
    ]);
  });

  it("expects a shared job's targets only where the cluster lists no nodes", () => {
    const series = {
      complete: on(["a"]),
      sharedTargets: [...on(["a", "b"]), { labels: { instance: "c:9100" }, value: 0 }],
    };
    assert.deepEqual(survey(series).missing, [
      { node: "b", reason: "its target answers with no audit" },
      { node: "c:9100", reason: "its scrape fails" },
    ]);
    assert.equal(survey({ ...series, clusterNodes: on(["a"]) }).complete, true);
  });

  it("calls a node blind when its scans are stale for its interval", () => {
    const { blind, covered } = survey({
      complete: on(["a", "b"]),
      age: on(["a", "b"], {}, 3000),
      interval: on(["b"], {}, 3600),
    });
    assert.deepEqual([blind, covered], [[{ node: "a", reason: "last scanned 50 minutes ago" }], ["b"]]);
  });

  it("counts the findings that the cap left out", () => {
    const fleet = survey({ complete: on(["a"]), findings: on(["a"], REDIS), totals: on(["a"], GRADE, 1801) });
    assert.deepEqual(fleet.unlisted, [{ node: "a", ...GRADE, certain: true, count: 1800 }]);
    assert.match(renderFleet(fleet, "table", false), /left out by --metrics.max-series\n {2}1 node: a \(1,800\)/);
  });

  it("is not complete with no audit, a partial answer, or agents that cannot be matched with nodes", () => {
    assert.match(renderFleet(survey({ clusterNodes: on(["a"]) }), "table", false), /0 of 1 node covered.*UNKNOWN/);
    assert.equal(survey({ complete: on(["a"]), warnings: ["a store is down"] }).complete, false);
    const unnamed = survey({
      clusterNodes: on(["a"]),
      complete: [{ labels: { instance: "10.0.0.1:10710" }, value: 1 }],
    });
    assert.match(unnamed.warnings[0], /no `node` label/);
  });

  it("keeps labels as text", () => {
    const fleet = survey({
      ownTargets: on([HOSTILE_TEXT]),
      findings: on([HOSTILE_TEXT], { ...GRADE, id: HOSTILE_TEXT }),
    });
    for (const format of ["table", "json", "csv"]) {
      assert.doesNotMatch(renderFleet(fleet, format, false), /(?!\n)[\p{Cc}\p{Cf}]/u);
    }
  });
});
