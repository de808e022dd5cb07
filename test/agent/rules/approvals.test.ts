import assert from "node:assert/strict";
import { audit } from "../../../agent/audit/audit.ts";
import { expiryStage } from "../../../agent/policy/policy.ts";
import { exposedPort, findingsOn, nodePort, policyWith } from "../../support/judging.ts";
import { nodeFacts } from "../../support/node-facts.ts";

const found = async (rule, listeners, filter, policy = "") =>
  audit(nodeFacts({ listeners, iptables: { filter } }), await policyWith(policy)).findings.filter(
    (finding) => finding.rule === rule,
  );

describe("approval-pending and approval-expiring", () => {
  const database = exposedPort(5432, { unit: "db.service" });

  it("tell of a draft only where it allows something", async () => {
    const policy =
      "nodePorts: { scope: any, reason: Not yet approved }\nallow: [{ ports: 80, reason: Not yet approved }, { ports: 81, reason: Not yet approved }]";
    assert.deepEqual(await findingsOn([exposedPort(80, { unit: "web.service" })], { policy }), [
      "info approval-pending/tcp/80/web.service",
    ]);
    assert.deepEqual(await findingsOn([nodePort(30080, "a/b")], { policy }), ["info approval-pending/nodeports"]);
  });

  it("give 14 days' notice, for which the agent audits again", async () => {
    const until = (expires) => findingsOn([database], { policy: `allow: [{ ports: 5432, expires: ${expires} }]` });
    assert.deepEqual(
      [await until("2027-01-30"), await until("2027-01-29")],
      [[], ["info approval-expiring/tcp/5432/db.service"]],
    );
    const policy = await policyWith("allow: [{ ports: 1, expires: 2027-01-30 }]");
    assert.deepEqual(
      ["2027-01-15", "2027-01-17", "2027-01-31"].map((now) => expiryStage(policy, now)),
      [0, 1, 2],
    );
  });
});

describe("required-port-unreachable", () => {
  const LOCAL = { port: 5432, address: "127.0.0.1" };
  const drop = (match) => [`-A INPUT ${match} -p tcp -m tcp --dport 5432 -j DROP`];
  for (const [what, listener, filter, terms, fires] of [
    ["an open port", 5432, [], "", false],
    ["a wildcard behind a firewall", 5432, drop("! -i lo"), "", true],
    ["the same, meant for loopback", 5432, drop("! -i lo"), "scope: loopback", false],
    ["a loopback port for nobody else", LOCAL, [], "", false],
    ["a loopback port with clients", LOCAL, [], "from: 10.77.0.0/24", true],
    ["a loopback port with an external scope", LOCAL, [], "scope: 10.77.0.0/24", true],
    ["a port that is shut on its clients' interface", 5432, drop("-i eth1"), "from: 10.77.0.0/24", true],
    ["a port that is shut to half of them", 5432, drop("-s 10.77.0.0/25"), "from: 10.77.0.0/24", false],
    [
      "a port that is shut on the address of its scope",
      5432,
      drop("-d 10.77.0.10/32"),
      "scope: [loopback, 10.77.0.0/24]",
      true,
    ],
    ["an unknown verdict", 5432, ["-A INPUT -j NFQUEUE"], "", false],
    ["no listener", 80, [], "", false],
  ]) {
    it(`${fires ? "fires" : "is quiet"} on ${what}`, async () => {
      const findings = await found(
        "required-port-unreachable",
        [listener],
        filter,
        `allow: [{ ports: 5432, required: true, ${terms} }]`,
      );
      assert.deepEqual(
        findings.map(({ severity, port }) => [severity, port]),
        fires ? [["warning", 5432]] : [],
      );
    });
  }
});

describe("firewall-hole", () => {
  const accept = (ports, match = "") => `-A INPUT ${match}-p tcp -m multiport --dports ${ports} -j ACCEPT`;
  const SHUT = "-P INPUT DROP";
  for (const [what, filter, holes] of [
    ["named ports without a listener", [SHUT, accept("22,23,80")], [23, 80]],
    ["a port for some sources", [SHUT, accept("5432", "-s 10.77.0.0/24 ")], [5432]],
    ["a range that is unused, and not one in use", [SHUT, accept("1:100,6000:6100")], [6000]],
    [
      "nothing where all is accepted",
      [accept("80"), "-A INPUT -p tcp -m multiport --dports 135,137 -j DROP"],
      undefined,
    ],
    [
      "nothing for a trusted source",
      [SHUT, accept("80", "-s 10.77.0.0/24 "), "-A INPUT -s 10.77.0.0/24 -j ACCEPT"],
      undefined,
    ],
    ["nothing for a rule that is never reached", [SHUT, "-A INPUT -j DROP", accept("80")], undefined],
    [
      "nothing for all high ports, or DHCP",
      [SHUT, accept("1024:65535"), "-A INPUT -p udp -m udp --dport 68 -j ACCEPT"],
      undefined,
    ],
  ]) {
    it(`finds ${what}`, async () => assert.deepEqual((await found("firewall-hole", [22], filter))[0]?.ports, holes));
  }
});
