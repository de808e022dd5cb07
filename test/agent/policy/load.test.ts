import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import fc from "fast-check";
import { loadPolicy } from "../../../agent/audit/load-policy.ts";
import { matchesGlob } from "../../../agent/policy/glob.ts";
import { countExpired } from "../../../agent/policy/policy.ts";
import { policySchema } from "../../../agent/policy/schema.ts";
import { parseScopeText } from "../../../agent/policy/scope.ts";
import { RULE_NAMES } from "../../../agent/rules/index.ts";
import { InputError } from "../../../lib/errors.ts";
import { policyJsonSchema } from "../../../scripts/policy-json-schema.ts";
import { policyFile, policyFrom } from "../../support/judging.ts";
import { PROJECT } from "../../support/processes.ts";

const withEntry = (fields) => `version: 1\nallow:\n  - ${fields.replaceAll("\n", "\n    ")}\n`;

describe("loadPolicy", () => {
  it("reads the stored policy of version 1", async () => {
    const policy = await loadPolicy({ file: `${PROJECT}test/fixtures/policies/version-1.yaml` });
    assert.deepEqual(policy.nodePortScope, { scope: ["loopback"], from: "policy" });
    assert.deepEqual(
      policy.services.map(({ namespace, service, scope, source }) => [namespace, service, scope, source]),
      [
        ["ingress", "controller", ["any"], "version-1.yaml:7"],
        ["team-*", "*", ["primary", "interface:eth1"], "version-1.yaml:8"],
      ],
    );
    assert.deepEqual(policy.allow[0], {
      source: "version-1.yaml:15",
      ports: [
        [5432, 5432],
        [9000, 9010],
      ],
      protocols: ["tcp"],
      owner: { unit: "postgresql.service", selinuxType: "postgresql_t" },
      scope: ["10.77.0.0/24"],
      from: ["10.77.0.0/24", "private"],
      nodes: { labels: { role: "database" }, names: ["db-*"] },
      required: true,
      reason: "Primary database",
      approver: "platform-team",
      expires: "2027-06-30",
    });
    const { ports, protocols, owner } = policy.allow[1];
    assert.deepEqual([ports, protocols, owner.pid, owner.kernel], ["any", ["udp", "sctp"], 812, false]);
    assert.equal(policy.selinux, "enforcing");
    assert.deepEqual(policy.rules, { "firewall-bypass": "disabled", "ingress-bypassed": "warning" });
    assert.deepEqual(structuredClone(policy), policy);
  });

  it("lets the flag override the file's scope, and nothing else", async () => {
    const file = policyFile("version: 1\nnodePorts: { scope: any, services: { namespace: a, scope: any } }");
    const policy = await loadPolicy({ file, nodePortScope: ["LocalHost", " 10.0.0.7/8", "FD00:0::1"] });
    assert.deepEqual(policy.nodePortScope, { scope: ["loopback", "10.0.0.7/8", "fd00::1"], from: "flag" });
    assert.equal(policy.services.length, 1);
  });

  it("refuses a flag that is no scope", async () => {
    await assert.rejects(
      loadPolicy({ nodePortScope: ["lopback"] }),
      /--nodeport-scope: "lopback" .*Did you mean "loopback"/,
    );
    await assert.rejects(loadPolicy({ nodePortScope: [] }), /--nodeport-scope is empty/);
  });

  it("never falls back when the file is missing", () =>
    assert.rejects(loadPolicy({ file: "/no/such.yaml" }), InputError));

  const same = [
    [
      "ports: [80, 443]",
      'ports: ["80", "443"]',
      "ports: 80, 443",
      "ports: 80,443,",
      'ports: ["80; 443"]',
      "ports: [80.0, 443]",
    ],
    ["ports: [9000-9010]", "ports: 9000 - 9010", "ports: 9000–9010", 'ports: " 9000-9010 "'],
    ["ports: 1", "ports: 1\nprotocol: TCP", "ports: 1\nprotocol: [Tcp]"],
    ["ports: any\nowner: {user: a}", "ports: ANY\nowner: {user: ' a '}", "ports: [All]\nowner: {user: a}"],
    ["ports: 1\nscope: [loopback, any]", "ports: 1\nscope: Localhost, ALL"],
    ["ports: 1\nscope: ['interface:eth0']", "ports: 1\nscope: Interface:eth0", "ports: 1\nscope: [interface: eth0]"],
    ["ports: 1\nrequired: true", "ports: 1\nrequired: Yes", "ports: 1\nrequired: 'TRUE'"],
    [
      "2027-06-30",
      "2027-06-30T00:00:00Z",
      "2027-06-30 00:00",
      "2027/6/30",
      "20270630",
      "2027-06-30T02:00:00.000+02:00",
    ].map((date) => `ports: 1\nexpires: ${date}`),
  ];
  for (const [clean, ...others] of same) {
    it(`reads other spellings of ${JSON.stringify(clean)} alike`, async () => {
      const { hash } = await policyFrom(withEntry(clean));
      for (const other of others) assert.equal((await policyFrom(withEntry(other))).hash, hash, other);
    });
  }

  it("gives JSON, anchors and a lone entry the same hash, and another port another", async () => {
    const texts = [
      withEntry("ports: 80\nfrom: private"),
      '{"$schema": "x", "version": "1", "allow": [{"from": ["private"], "ports": [80]}]}',
      "x-near: &near { from: private }\nversion: 1\nallow:\n  <<: *near\n  ports: 80\nrules:\nselinux:\n",
      withEntry("ports: 81\nfrom: private"),
    ];
    const hashes = await Promise.all(texts.map(async (text) => (await policyFrom(text)).hash));
    assert.deepEqual(
      hashes.map((hash) => hash === hashes[0]),
      [true, true, true, false],
    );
  });

  it("keeps a label as it is written", async () => {
    const { allow } = await policyFrom(withEntry("ports: 1\nnodes: { labels: { v: 1.10, gpu: true, master: } }"));
    assert.deepEqual(allow[0].nodes.labels, { v: "1.10", gpu: "true", master: "" });
  });

  it("expires an entry at its instant", async () => {
    const policy = await policyFrom(withEntry("ports: 1\nexpires: 2027-06-30 14:30+02"));
    assert.deepEqual(
      ["2027-06-30T12:30:00Z", "2027-06-30T12:30:01Z"].map((now) => countExpired(policy, now)),
      [0, 1],
    );
  });

  const refused = [
    ["allow: []", ":1: version: is missing"],
    ["version: 2", ':1: version: "2" is newer than this portscope'],
    ["- a", ":1: the policy: expected keys and values, found a list"],
    ["version: 1\nnodeports: {}", ':2: nodeports: unknown key. Did you mean "nodePorts"?'],
    ["version: 1\nprofiles: [kubadm]", 'Did you mean "kubeadm"?'],
    ["version: 1\nnodePorts: { services: { namespace: a/b, scope: any } }", '"a/b" is not a Kubernetes name'],
    ["version: 1\nprofiles:", ":2: profiles: has no value"],
    ["version: 1\nrules:\n  wildcard: info", ':3: rules.wildcard: unknown key. Did you mean "wildcard-bind"?'],
    ["version: 1\nrules: { wildcard-bind: warn }", 'Did you mean "warning"?'],
    ["version: 1\nnodePorts: { scope: [] }", ":2: nodePorts.scope: is empty"],
    [withEntry("ports: 1\nscope:"), ":4: allow[0].scope: has no value"],
    [withEntry("ports: 1\nfrom: ''"), ':4: allow[0].from[0]: "" is not a CIDR'],
    [withEntry("ports: 1\nscope:\n- any\n- 10.0.0.0/33"), ':6: allow[0].scope[1]: "10.0.0.0/33" is not a CIDR'],
    [withEntry("ports: 1\nscope: 010.0.0.1"), "is not a CIDR"],
    [withEntry("ports: any"), ":3: allow[0].ports: any needs an owner"],
    [withEntry("ports: any\nowner: {}"), ":4: allow[0].owner: is empty"],
    [withEntry("ports: 1\nowner: { units: a }"), 'allow[0].owner.units: unknown key. Did you mean "unit"?'],
    [withEntry("ports: 1\nnodes: { labels: {} }"), "allow[0].nodes: is empty"],
    [withEntry("ports: 53/udp"), "the protocol under the key protocol"],
    ...["0", "65536", "90-80", "8,080", "0x50", "80 443", "80:90", "1e3"].map((ports) => [
      withEntry(`ports: ${ports}`),
      "is not a port",
    ]),
    ...["01/02/2027", "2027-02-30", "2027-13-01", "2027-06-30 25:00", "202761", "never"].map((date) => [
      withEntry(`ports: 1\nexpires: ${date}`),
      `:4: allow[0].expires: "${date}" is not a date`,
    ]),
  ];
  for (const [text, expected] of refused) {
    it(`refuses ${JSON.stringify(text)}`, () =>
      assert.rejects(policyFrom(text), (error) => {
        assert.ok(error instanceof InputError && error.message.includes(expected), error.message);
        return true;
      }));
  }

  it("gives a policy or an issue for any value of any key", () => {
    const pieces = [..."0123456789-:./, TZ+", "any", "2027-", "interface:", "::"];
    const values = fc.oneof(
      fc.jsonValue(),
      fc.array(fc.constantFrom(...pieces), { maxLength: 14 }).map((parts) => parts.join("")),
    );
    const keys = fc.constantFrom(
      "ports",
      "protocol",
      "owner",
      "scope",
      "from",
      "nodes",
      "required",
      "expires",
      "reason",
    );
    const property = fc.property(keys, values, (key, value) => {
      const { success, data, error } = policySchema(RULE_NAMES).safeParse({
        version: "1",
        allow: { ports: "1", [key]: value },
      });
      assert.ok(success ? !Number.isNaN(Date.parse(data.allow[0].expires ?? "2027")) : error.issues.length > 0);
      assert.notEqual(parseScopeText(JSON.stringify(value))?.length, 0);
    });
    fc.assert(property, { seed: 11, numRuns: 5000 });
  });
});

describe("schemas/policy.schema.json", () => {
  it("is the schema that portscope validates with", () => {
    const published = JSON.parse(readFileSync(`${PROJECT}schemas/policy.schema.json`, "utf8"));
    assert.deepEqual(
      published,
      JSON.parse(JSON.stringify(policyJsonSchema(RULE_NAMES))),
      "run: npx tsx scripts/policy-schema.ts",
    );
  });
});

describe("matchesGlob", () => {
  it("agrees with a regular expression", () => {
    const of = (...units) => fc.string({ unit: fc.constantFrom(...units), maxLength: 8 });
    const property = fc.property(of("a", "b", "*", "?"), of("a", "b", "*"), (glob, text) => {
      assert.equal(
        matchesGlob(glob, text),
        new RegExp(`^${glob.replaceAll("?", ".").replaceAll("*", ".*")}$`).test(text),
      );
    });
    fc.assert(property, { seed: 3, numRuns: 5000 });
  });

  it("ends on a pattern that would make a regular expression backtrack for ever", () => {
    assert.equal(matchesGlob(`${"*a".repeat(40)}b`, "a".repeat(4000)), false);
  });
});
