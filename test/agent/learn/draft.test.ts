import assert from "node:assert/strict";
import fc from "fast-check";
import { judge } from "../../../agent/audit/judge.ts";
import { loadPolicy } from "../../../agent/audit/load-policy.ts";
import { draftPolicy } from "../../../agent/learn/draft.ts";
import { draftText } from "../../../agent/learn/draft-text.ts";
import {
  everywhere,
  exposedPort,
  LOOPBACK,
  nodeFacts,
  nodePort,
  notWalked,
  PRIVATE,
  PUBLIC,
  policyFile,
  summary,
} from "../../support/judging.ts";
import { parse } from "../../support/yaml.ts";

const learn = (ports, facts = nodeFacts()) => draftText(draftPolicy(facts, notWalked(facts, ports)));

async function auditUnder(text, ports, facts = nodeFacts()) {
  return summary(judge(facts, notWalked(facts, ports), await loadPolicy({ file: policyFile(text) }))).filter(
    (finding) => !/^info (approval-pending|wildcard-bind\/udp\/ephemeral)\//.test(finding),
  );
}

describe("the draft that learn writes", () => {
  const database = { unit: "db.service", exe: "/usr/bin/postgres", pid: 9, selinuxType: "postgresql_t" };
  const firewalled = { verdicts: { [LOOPBACK]: "open", [PUBLIC]: "blocked", [PRIVATE]: ["10.77.0.0/25"] } };
  const ports = [
    exposedPort(22, { exe: "/usr/sbin/sshd" }),
    exposedPort(5432, database, { ...firewalled, exposure: "private" }),
    ...[80, 443].map((port) => exposedPort(port, { namespace: "shop", workload: "web", pod: "web-x7k2p" })),
    exposedPort(10259, { namespace: "kube-system", workload: "kube-scheduler" }),
    exposedPort(40123, { unit: "containerd.service" }, { bind: LOOPBACK }),
    exposedPort(45000, { unit: "agent.service" }, { protocol: "udp", ephemeral: true }),
    nodePort(30080, "shop/web", { wildcard: false, verdicts: { [PRIVATE]: "open" } }),
  ];

  it("allows what is open in lasting terms, widest first, and leaves stock ports to their profiles", () => {
    const reason = "Not yet approved";
    assert.deepEqual(parse(learn(ports)), {
      version: 1,
      profiles: ["auto"],
      nodePorts: { scope: ["10.77.0.0/24"], reason },
      allow: [
        { ports: [80, 443], protocol: "tcp", owner: { namespace: "shop", workload: "web" }, reason },
        { ports: [10259], protocol: "tcp", owner: { namespace: "kube-system", workload: "kube-scheduler" }, reason },
        {
          ports: [5432],
          protocol: "tcp",
          owner: { unit: "db.service", selinuxType: "postgresql_t" },
          scope: ["loopback", "10.77.0.0/24"],
          from: ["10.77.0.0/25"],
          reason,
        },
      ],
    });
  });

  it("points the reviewer at what is risky", () => {
    const text = learn(ports);
    assert.match(text, /# Allowed by profile base: tcp\/22\./);
    assert.match(text, /gives to clients.*udp\/45000/s);
    assert.match(text, /# CAUTION: it looks like PostgreSQL/);
    assert.match(text, /# CAUTION: this is wider than profile kubeadm allows/);
  });

  it("is quiet on the node that it came from once its database is reviewed, and not once a port widens", async () => {
    const reviewed = learn(ports).replaceAll("Not yet approved", "Needed");
    assert.deepEqual(await auditUnder(learn(ports), ports), ["warning wildcard-bind/tcp/5432/db.service"]);
    assert.deepEqual(await auditUnder(reviewed, ports), []);
    assert.deepEqual(await auditUnder(reviewed, [exposedPort(5432, database)]), [
      "critical scope-exceeded/tcp/5432/db.service",
    ]);
  });

  it("names the Service of a NodePort that leads to a database", async () => {
    const database = [nodePort(30432, "shop/db", { insight: { targets: [{ address: "10.244.0.2", port: 5432 }] } })];
    const draft = learn(database);
    assert.equal((await auditUnder(draft, database))[0], "critical nodeport-out-of-scope/tcp/30432/shop/db");
    assert.deepEqual(await auditUnder(draft.replaceAll("Not yet approved", "Needed"), database), []);
  });

  it("is a valid policy on a node with nothing open", async () =>
    assert.deepEqual(await auditUnder(learn([]), []), []));

  it("says so when it was drawn from an incomplete audit", () => {
    const collectors = [{ name: "owners", status: "failed", detail: "Run it as root." }];
    const text = learn([exposedPort(80, {}, { verdicts: everywhere("unknown") })], nodeFacts({ collectors }));
    assert.match(text, /# INCOMPLETE.*\n# owners: Run it as root\./);
    assert.match(text, /# With no owner, this entry allows anything/);
  });

  it("keeps any name as text", async () => {
    const pieces = [
      ..."\n\r\t\0\u001b\u0085\u00a0\u2028\u202e\ufeff\ud800 #:,*?&!|'\"\\{}[]`-",
      "null",
      "allow:",
      "1.10",
      "é",
      "😀",
    ];
    const names = fc.array(fc.constantFrom(...pieces), { minLength: 1, maxLength: 8 }).map((parts) => parts.join(""));
    const property = fc.asyncProperty(
      names,
      fc.constantFrom("exe", "unit", "container", "workload"),
      async (name, key) => {
        const facts = nodeFacts({ node: { name, os: "", kernel: "" } });
        const hostile = [
          exposedPort(80, { [key]: name, ...(key === "workload" && { namespace: name }) }),
          nodePort(30080, `a/${name}`),
        ];
        const text = learn(hostile, facts);
        assert.doesNotMatch(text.replaceAll("\n", ""), /\p{C}/u);
        assert.equal(parse(text).allow.length, 1);
        assert.deepEqual(await auditUnder(text, hostile, facts), []);
      },
    );
    await fc.assert(property, { seed: 5, numRuns: 300 });
  });
});
