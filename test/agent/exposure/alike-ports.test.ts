import assert from "node:assert/strict";
import fc from "fast-check";
import { audit } from "../../../agent/audit/audit.ts";
import { loadPolicy } from "../../../agent/audit/load-policy.ts";
import { describeChange, portChanges } from "../../../agent/report/changes.ts";
import { compactBodyOf, compactHeadOf } from "../../../agent/report/report-file.ts";
import { readReport } from "../../../agent/report/schema.ts";
import { policyFile } from "../../support/judging.ts";
import { nodeFacts, portsOf } from "../../support/node-facts.ts";
import { scratch } from "../../support/scratch.ts";
import { asJson } from "../../support/values.ts";

const range = (first, count, step = 1) => Array.from({ length: count }, (_, index) => first + index * step);
const heldBy = (process, ports, more = {}) =>
  ports.map((port, fd) => ({
    protocol: "udp",
    port,
    holder: { pid: process.length, fd, process, exe: `/usr/bin/${process}` },
    ...more,
  }));

describe("alike ports", () => {
  it("get the verdicts that each gets alone", () => {
    const maybe = (...options) => fc.constantFrom("", ...options);
    const port = fc.integer({ min: 81, max: 86 });
    const where = [maybe("-i eth0", "-i eth1"), maybe("-s 45.0.0.0/8"), maybe("-d 198.51.100.10/32")];
    const rule = (chain, ...targets) =>
      fc.tuple(port, fc.constantFrom(...targets), ...where).map(([number, target, ...matches]) => ({
        number,
        text: [`-A ${chain}`, ...matches.filter(Boolean), `-p tcp -m tcp --dport ${number} -j ${target}`].join(" "),
      }));
    const listener = fc.record({
      port,
      address: fc.constantFrom("0.0.0.0", "0.0.0.0", "::", "198.51.100.10", "127.0.0.1"),
      holder: fc.constantFrom(...["a", "a", "bb"].map((name) => ({ pid: name.length, exe: `/usr/bin/${name}` }))),
    });
    const node = fc.record({
      listeners: fc.array(listener, { minLength: 3, maxLength: 8 }),
      filter: fc.array(rule("INPUT", "DROP", "DROP", "ACCEPT", "NFQUEUE"), { maxLength: 4 }),
      nat: fc.array(rule("PREROUTING", "DNAT --to-destination 10.244.0.2:8080", "REDIRECT"), { maxLength: 6 }),
    });
    const verdicts = ({ listeners, filter, nat }, numbers, asked) => {
      const texts = (rules) => rules.filter(({ number }) => numbers.includes(number)).map(({ text }) => text);
      const iptables = { filter: texts(filter), nat: texts(nat) };
      const ports = portsOf({ listeners: listeners.filter(({ port }) => numbers.includes(port)), iptables });
      return asked.map((number) =>
        ports
          .filter(({ port, portEnd = port }) => port <= number && number <= portEnd)
          .map(({ kind, owner, binds, reach, indirect, exposure, insight }) =>
            JSON.stringify([kind, owner, binds, reach, indirect, exposure, insight.pastFirewall]),
          )
          .sort(),
      );
    };
    const all = range(81, 6);
    fc.assert(
      fc.property(node, (made) =>
        assert.deepEqual(
          verdicts(made, all, all),
          all.flatMap((number) => verdicts(made, [number], [number])),
        ),
      ),
      { seed: 1, numRuns: 60 },
    );
  });

  it("share their lists and their owner", () => {
    const ports = portsOf({ listeners: heldBy("media", range(10_000, 50, 7)) });
    for (const key of ["reach", "indirect", "owner"])
      assert.equal(new Set(ports.map((port) => port[key])).size, 1, key);
  });

  describe("in a long stretch", () => {
    const reportOf = async (listeners, iptables = {}, policy = {}) =>
      audit(nodeFacts({ listeners, iptables }), await loadPolicy(policy));
    const closedBy = ({ steps }) => steps.map(({ text }) => /dport (\S+)/.exec(text)?.[1]).find(Boolean);
    const fixedRanges = ({ findings }) => [...new Set(findings.filter(({ port }) => port).map(closedBy))];

    for (const address of ["0.0.0.0", "198.51.100.10"]) {
      it(`on ${address} keep the finding that each would have alone, with one fix for the range`, async () => {
        const listeners = heldBy("media", range(10_000, 100, 2), { address });
        const report = await reportOf(listeners);
        const [{ fix, steps, ...alone }] = (await reportOf([listeners[40]])).findings;
        assert.equal(report.findings.length, 100);
        assert.deepEqual(report.findings[40], {
          ...alone,
          fix: report.findings[0].fix,
          steps: report.findings[0].steps,
        });
        assert.deepEqual(fixedRanges(report), ["10000-10198"]);
        assert.match(report.findings[0].fix, /ports: 10000-10198, protocol: udp/);
        assert.ok(report.ports.every(({ expected }) => !expected));
      });
    }

    it("end at another's port, at a wide gap, at another verdict and at an approval", async () => {
      const listeners = [
        ...heldBy("media", [...range(10_000, 40), ...range(10_041, 40), ...range(11_000, 125)]),
        ...heldBy("other", [10_040]),
      ];
      const iptables = { filter: ["-A INPUT -s 45.0.0.0/8 -p udp -m udp --dport 11040:11079 -j DROP"] };
      const policy = policyFile("version: 1\nallow: [{ ports: 11080-11084, protocol: udp, reason: Test }]");
      assert.deepEqual(fixedRanges(await reportOf(listeners, iptables, { file: policy })), [
        "10000:10039",
        "10040",
        "10041:10080",
        "11000:11039",
        "11040:11079",
        "11085:11124",
      ]);
    });

    it("leave a sensitive port its own finding", async () => {
      const { findings } = await reportOf(heldBy("server", range(6300, 160), { protocol: "tcp" }));
      const critical = findings.filter(({ severity }) => severity === "critical");
      assert.deepEqual(critical.map(closedBy), ["6379"]);
    });

    it("come back whole from the compact report, in which each takes a short line", async () => {
      const report = await reportOf(heldBy("media", range(9900, 400)));
      const text = compactHeadOf(report) + compactBodyOf(report);
      assert.deepEqual(asJson(await readReport(`${scratch({ "report.json": text })}/report.json`)), asJson(report));
      assert.ok(text.length < 400 * 100, `${text.length} bytes`);
    });

    it("hide no change to one of them", async () => {
      const ports = range(10_000, 100);
      const before = await reportOf(heldBy("media", ports), {
        filter: ["-A INPUT -p udp -m udp --dport 10050 -j DROP"],
      });
      const after = await reportOf([...heldBy("media", ports.slice(2)), ...heldBy("other", [10_001, 10_100])]);
      assert.deepEqual(
        portChanges(before, after).map((change) => describeChange(change).split(":")[0]),
        ["udp/10000 closed", "udp/10001 changed owner", "udp/10050 widened", "udp/10100 opened"],
      );
    });
  });
});
