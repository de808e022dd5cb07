import assert from "node:assert/strict";
import { audit } from "../../../agent/audit/audit.ts";
import { BUILT_IN_POLICY } from "../../../agent/policy/policy.ts";
import { PROFILE_NAMES, profileAllowances } from "../../../agent/policy/profiles/select.ts";
import { sensitiveNumbers } from "../../../agent/policy/sensitive-services.ts";
import {
  exposedPort,
  findingsOn,
  judged,
  LOOPBACK,
  nodeFacts,
  nodePort,
  PRIVATE,
  PUBLIC,
  pasted,
  summary,
} from "../../support/judging.ts";
import { checked, daemonSet, nodePortService } from "../../support/manifests.ts";
import { stockFacts } from "../../support/stock.ts";

const DRAFT = "reason: Not yet approved";
const ETCD = { exe: "/usr/bin/etcd", unit: "etcd.service" };
const ON_KUBERNETES = { owners: { holders: { 1: { pid: 1, exe: "/usr/bin/kubelet" } } } };

describe("a profile's datastores and overlays", () => {
  it("take in an etcd of the host only where Kubernetes runs, or the profile is named", async () => {
    const etcd = [exposedPort(2379, ETCD, { bind: PRIVATE })];
    assert.deepEqual(await findingsOn(etcd), ["critical unexpected-port/tcp/2379/etcd.service"]);
    assert.deepEqual(await findingsOn(etcd, ON_KUBERNETES), []);
    assert.deepEqual(await findingsOn(etcd, { policy: "profiles: kubeadm" }), []);
  });

  const policy = `profiles: [${PROFILE_NAMES}]`;
  for (const [severity, port, owner, protocol = "tcp"] of [
    ["critical", 2379, ETCD],
    ["critical", 2380, { namespace: "kube-system", workload: "etcd" }],
    ["critical", 2379, { unit: "k3s.service" }],
    ["critical", 2380, { exe: "/var/lib/k0s/bin/etcd" }],
    ["critical", 2379, { exe: "/usr/local/bin/etcd", user: "60" }],
    ["critical", 2379, { namespace: "openshift-etcd", workload: "etcd" }],
    ["critical", 111, { unit: "rpcbind.service" }],
    ["warning", 19001, { exe: "/snap/microk8s/1/bin/k8s-dqlite" }],
    ["warning", 5473, { namespace: "calico-system", workload: "calico-typha" }],
    ["warning", 8285, { unit: "flanneld.service" }, "udp"],
    ...[4789, 6081, 8472].map((port) => ["warning", port, { kernel: true }, "udp"]),
  ]) {
    it(`keep ${protocol}/${port} of ${Object.values(owner)} to private addresses or sources`, async () => {
      const found = async (bind, verdict) => {
        const { findings } = await judged(
          [exposedPort(port, owner, { protocol, bind, verdicts: { [bind]: verdict } })],
          { policy },
        );
        return findings.map((finding) => `${finding.severity} ${finding.rule}`);
      };
      assert.deepEqual(await found(PUBLIC, "open"), [`${severity} scope-exceeded`]);
      assert.deepEqual(await found(PUBLIC, ["203.0.113.0/24"]), [`${severity} scope-exceeded`]);
      assert.deepEqual([await found(PUBLIC, ["10.77.0.0/24"]), await found(PRIVATE, "open")], [[], []]);
    });
  }

  it("leave no number of a service that must never face a network open to all", () => {
    const open = profileAllowances(PROFILE_NAMES, nodeFacts()).filter(({ scope, from }) => !scope && !from);
    const named = open.flatMap(({ ports }) => (ports === "any" ? [] : ports.filter(([low, high]) => high - low < 100)));
    assert.ok(named.length > 0);
    assert.deepEqual(
      sensitiveNumbers("tcp").filter((port) => named.some(([low, high]) => low <= port && port <= high)),
      [],
    );
  });

  it("are reported once a stock node's address is public", () => {
    const facts = JSON.parse(JSON.stringify(stockFacts("talos")).replaceAll("10.0.0.", "198.51.100."));
    assert.deepEqual(
      audit(facts, BUILT_IN_POLICY).findings.map(({ port }) => port),
      [2379, 2380, 2383],
    );
  });

  it("pass in a manifest, whose node is not known", async () => {
    const typha = daemonSet("calico-typha", [{ containerPort: 5473 }], { hostNetwork: true }, "kube-system");
    assert.deepEqual(summary(await checked([typha])), []);
  });
});

describe("an entry that does not apply", () => {
  const ssh = [exposedPort(22, { exe: "/usr/sbin/sshd" })];
  const under = async (entry) =>
    (await findingsOn(ssh, { policy: `allow: { ${entry}, from: 10.77.0.0/24 }` })).filter((line) =>
      line.includes("wildcard"),
    );

  for (const entry of [
    "ports: 22, owner: { exe: /usr/bin/sshd }",
    "ports: 20-25, owner: { exe: /usr/bin/sshd }",
    "ports: 22, expires: 2020-01-01",
    "ports: 22, owner: { exe: /usr/bin/sshd }, expires: 2020-01-01",
    "ports: 22, nodes: { names: nod-a }",
    "ports: 1-1023, expires: 2020-01-01",
    "ports: any, owner: { exe: /usr/sbin/sshd }, expires: 2020-01-01",
  ]) {
    it(`keeps the profiles from its port: ${entry}`, async () =>
      assert.deepEqual(await under(entry), ["warning wildcard-bind/tcp/22/sshd"]));
  }

  it("leaves the port in doubt when the node's labels are unread", async () =>
    assert.deepEqual(await under("ports: 22, nodes: { labels: { role: db } }"), [
      "warning wildcard-bind/tcp/22/sshd?",
    ]));

  for (const entry of [
    "ports: 22, protocol: udp",
    "ports: 1-65535, owner: { unit: ftp.service }",
    "ports: any, owner: { unit: ftp.service }",
  ]) {
    it(`leaves them a port that it is not about: ${entry}`, async () => assert.deepEqual(await under(entry), []));
  }
});

describe("a service that must never face a network", () => {
  const owner = { exe: "/usr/bin/redis-server", unit: "redis.service", user: "root" };
  const redis = [exposedPort(6379, owner)];

  for (const entry of [
    `ports: 6379, ${DRAFT}`,
    `ports: 6379, owner: { unit: redis.service }, ${DRAFT}`,
    "ports: 1-65535",
    "ports: 6000-7000",
    ...['exe: "*"', "exe: /usr/*", 'unit: "*.service"', "user: root"].map((key) => `ports: any, owner: { ${key} }`),
    "ports: 1-65535, owner: { selinuxType: redis_t }",
  ]) {
    it(`is not approved by ${entry}`, async () => {
      const report = await judged(redis, { policy: `allow: { ${entry} }` });
      assert.deepEqual(summary(report), ["critical wildcard-bind/tcp/6379/redis.service"]);
      assert.match(report.findings[0].message, /line 2 covers this port, but (is a draft|names neither)/);
      assert.equal(report.ports[0].approval, undefined);
    });
  }

  for (const entry of [
    "ports: 6379",
    "ports: 6379-6384",
    "ports: [1-65535, 6379]",
    "ports: any, owner: { unit: redis* }",
  ]) {
    it(`is approved by ${entry}`, async () =>
      assert.deepEqual(await findingsOn(redis, { policy: `allow: { ${entry} }` }), []));
  }

  it("is not widened by a range beside its own entry", async () => {
    const policy = "allow: [{ ports: 1-65535 }, { ports: 6379, scope: loopback }]";
    assert.deepEqual(await findingsOn(redis, { policy }), ["critical scope-exceeded/tcp/6379/redis.service"]);
  });

  it("is told from the ports around it, by its program, and behind a forward", async () => {
    const alike = exposedPort(0, { unit: "app.service" });
    const ports = [
      ...[6378, 6379, 6380].map((port) => ({ ...alike, port })),
      exposedPort(7000, owner),
      exposedPort(
        7001,
        { container: "db" },
        { kind: "docker", insight: { targets: [{ address: "172.17.0.2", port: 5432 }] } },
      ),
      exposedPort(7002, owner, { bind: LOOPBACK }),
    ];
    const { findings } = await judged(ports, { policy: "allow: { ports: 1-65535 }" });
    assert.deepEqual(
      findings.map(({ port }) => port),
      [6379, 7000, 7001],
    );
  });

  it("stays with its profile under a wide range", async () => {
    const options = { ...ON_KUBERNETES, policy: "allow: { ports: 1-65535 }" };
    assert.deepEqual(await findingsOn([exposedPort(2379, ETCD, { bind: PRIVATE })], options), []);
    assert.equal((await findingsOn([exposedPort(2379, ETCD, { bind: PUBLIC })], options)).length, 1);
  });

  describe("behind a NodePort", () => {
    const toDatabase = { insight: { targets: [{ address: "10.244.0.2", port: 5432 }] } };
    const ports = [nodePort(30080, "shop/web"), nodePort(30432, "shop/db", toDatabase)];
    const manifests = [
      nodePortService("web", 30080),
      nodePortService("db", 0, { ports: [{ port: 5432, nodePort: 30432 }] }),
    ];
    const FOUND = ["critical nodeport-out-of-scope/tcp/30432/shop/db"];
    const excepting = (exception) =>
      `nodePorts: { scope: any, services: [{ namespace: shop, scope: any, ${exception} }] }`;

    for (const [policy, expected] of [
      ["nodePorts: { scope: any, reason: Agreed }", FOUND],
      ["nodePorts: { scope: any }\nallow: { ports: 30000-32767 }", FOUND],
      ["nodePorts: { scope: any }\nallow: { ports: any, owner: { namespace: shop } }", FOUND],
      [excepting("reason: The whole namespace"), FOUND],
      [excepting(`service: db, ${DRAFT}`), FOUND],
      [excepting("service: db"), []],
      ["nodePorts: { scope: any }\nallow: { ports: 30432 }", []],
    ] as const) {
      it(`is ${expected.length > 0 ? "not " : ""}approved, on a node or in a manifest, by ${policy.replace("\n", " ")}`, async () => {
        const report = await judged(ports, { policy });
        assert.deepEqual(summary(report), expected);
        assert.equal(report.ports[1].approval === undefined, expected.length > 0);
        assert.deepEqual(summary(await checked(manifests, { policy })), expected);
      });
    }

    it("is not approved by the flag or the proxy's own scope, which still allow it on loopback", async () => {
      const only = (address) => [
        nodePort(30432, "shop/db", { ...toDatabase, wildcard: false, verdicts: { [address]: "open" } }),
      ];
      assert.deepEqual(await findingsOn(ports, { scope: ["any"] }), FOUND);
      assert.deepEqual(await findingsOn(only(PRIVATE)), FOUND);
      assert.deepEqual(await findingsOn(only(LOOPBACK), { scope: ["any"] }), []);
    });

    it("is still narrowed by a wide range once an exception has approved it", async () => {
      const policy = `${excepting("service: db")}\nallow: { ports: 30400-32767, from: private }`;
      assert.deepEqual(await findingsOn(ports, { policy }), ["critical scope-exceeded/tcp/30432/shop/db"]);
    });

    it("is approved by the exception that its fix gives", async () => {
      const { findings } = await judged(ports, { scope: ["any"] });
      const policy = `nodePorts:\n  services:\n    ${pasted(findings[0]).find((line) => line.startsWith("- {"))}`;
      assert.deepEqual(await findingsOn(ports, { scope: ["any"], policy }), []);
    });
  });
});
