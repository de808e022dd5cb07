import assert from "node:assert/strict";
import { audit } from "../../../agent/audit/audit.ts";
import { loadPolicy } from "../../../agent/audit/load-policy.ts";
import { createReboundWatch } from "../../../agent/daemon/rebound-ports.ts";
import { BUILT_IN_POLICY } from "../../../agent/policy/policy.ts";
import { describeChange, portChanges } from "../../../agent/report/changes.ts";
import { policyFile, summary } from "../../support/judging.ts";
import { nodeFacts } from "../../support/node-facts.ts";

const program = (name, pid = 100) => ({ pid, process: name, exe: `/usr/bin/${name}` });
const udp = (port, holder = program("app"), more = {}) => ({ protocol: "udp", port, holder, ...more });
const sequence = (length, make) => Array.from({ length }, (_, index) => make(index));
const serversIn = ({ ports }) => ports.filter(({ ephemeral }) => !ephemeral).map(({ port }) => port);
const reportOn = (description) => audit(nodeFacts(description), BUILT_IN_POLICY);
const input = (...rules) => ({ filter: rules.map((rule) => `-A INPUT ${rule}`) });

describe("a UDP socket in the client range", () => {
  it("is a server on a well-known port, and otherwise only a note", () => {
    assert.deepEqual(summary(reportOn({ listeners: [udp(41641), udp(45000), udp(51820)] })), [
      "warning wildcard-bind/udp/41641/app",
      "warning wildcard-bind/udp/51820/app",
      "info wildcard-bind/udp/ephemeral/app",
    ]);
  });

  it("is SIP or RADIUS when the range is wide, even beside a thousand media ports", () => {
    const facts = nodeFacts({
      listeners: [1812, 5060, ...sequence(1000, (n) => 9500 + 2 * n)].map((port) => udp(port)),
    });
    const sockets = { ...facts.sockets, ephemeralPorts: [1024, 65535] };
    assert.deepEqual(serversIn(audit({ ...facts, sockets }, BUILT_IN_POLICY)), [1812, 5060]);
  });

  it("stays a client when a stock time client lands on a well-known port", () => {
    assert.deepEqual(serversIn(reportOn({ listeners: [udp(51820, program("chronyd"))] })), []);
  });

  it("is a server when the kernel, a socket unit or a program that only serves holds it", () => {
    const listeners = [
      udp(45000, { kernel: true }),
      udp(45100, {}, { uid: 998, tunnelLike: true }),
      udp(45200, { pid: 1, process: "systemd", unit: "app.socket" }),
      udp(45300, program("wireguard-go")),
      udp(45400, {}, { uid: 998, tunnelLike: false }),
    ];
    assert.deepEqual(serversIn(reportOn({ listeners })), [45000, 45100, 45200, 45300]);
  });

  for (const [entry, servers] of [
    ["ports: 45000, protocol: udp", [45000]],
    ["ports: 44990-45010, protocol: [tcp, udp]", [45000]],
    ["ports: 45000, protocol: udp, expires: 2020-01-01", [45000]],
    ["ports: 45000, protocol: udp, owner: { process: other }", [45000]],
    ["ports: 45000", []],
    ["ports: 45000, protocol: udp, nodes: { names: [elsewhere] }", []],
    ["ports: 40000-50000, protocol: udp", []],
    ["ports: any, protocol: udp, owner: { process: app }", []],
  ]) {
    it(`is a ${servers.length > 0 ? "server" : "client"} under { ${entry} }`, async () => {
      const policy = await loadPolicy({ file: policyFile(`version: 1\nallow: [{ ${entry} }]`) });
      assert.deepEqual(serversIn(audit(nodeFacts({ listeners: [udp(45000)] }), policy)), servers);
    });
  }

  for (const [table, rule, servers] of [
    ["filter", "INPUT -p udp -m udp --dport 45000 -j ACCEPT", [45000]],
    ["filter", "INPUT -p udp -m udp --dport 45000 -j DROP", [45000]],
    ["filter", "INPUT -p udp -m udp ! --dport 45000 -j DROP", [45000]],
    ["filter", "INPUT -p udp -m multiport --dports 53,44990:45010 -j ACCEPT", [45000]],
    ["filter", "INPUT -p udp -m udp --dport 40000:50000 -j ACCEPT", []],
    ["filter", "INPUT -p tcp -m tcp --dport 45000 -j ACCEPT", []],
    ["filter", "INPUT -p udp -m udp --sport 45000 -j ACCEPT", []],
    ["filter", "INPUT -d 192.0.2.99/32 -p udp -m udp --dport 45000 -j ACCEPT", []],
    ["filter", "OUTPUT -p udp -m udp --dport 45000 -j ACCEPT", []],
    ["filter", "FORWARD -p udp -m udp --dport 45000 -j ACCEPT", []],
    ["filter", "UNCALLED -p udp -m udp --dport 45000 -j ACCEPT", []],
    ["nat", "PREROUTING -p udp -m udp --dport 53 -j REDIRECT --to-ports 45000", [45000]],
  ]) {
    it(`is a ${servers.length > 0 ? "server" : "client"} under -A ${rule}`, () => {
      const { ports } = reportOn({ listeners: [udp(45000)], iptables: { [table]: [`-A ${rule}`] } });
      assert.deepEqual(serversIn({ ports: ports.filter(({ kind }) => kind === "socket") }), servers);
    });
  }

  it("is a server if Cilium's host firewall names it, and not under a piece of a wide range", () => {
    const rule = (low, high, protocolNumber = 17) => ({
      identity: 0,
      protocolNumber,
      ports: [low, high],
      deny: false,
      precedence: 0,
    });
    const rules = [rule(45000, 45000), rule(46000, 46000, 6), rule(49088, 49151), rule(49152, 53247)];
    const hostFirewall = { certain: true, addresses: ["198.51.100.10"], rules, networks: [], unplaced: [] };
    const cilium = {
      devices: [{ name: "eth0", families: [4] }],
      socketLb: "off",
      sctp: false,
      frontEnds: [],
      hostFirewall,
    };
    const listeners = [45000, 46000, 49100].map((port) => udp(port));
    assert.deepEqual(serversIn(reportOn({ listeners, bpf: { programs: [], cilium } })), [45000]);
  });

  it("is a server in a container if its port is well-known or declared", () => {
    const holder = { ...program("app"), podUid: "uid" };
    const listeners = [45000, 46000, 51820].map((port) => udp(port, holder, { address: "::", uid: 0, inode: port }));
    const podSpecs = [{ uid: "uid", name: "vpn-0", namespace: "net", ports: [{ protocol: "udp", port: 45000 }] }];
    const { containers } = reportOn({
      containers: { namespaces: [{ holder, addresses: ["10.244.0.2"], listeners }] },
      kubernetes: { podSpecs },
    });
    assert.deepEqual(serversIn({ ports: containers[0].listeners }), [45000, 51820]);
  });

  it("is reached by picking a source port only if it is a server", () => {
    const iptables = input("-p udp -m udp --sport 53 -j ACCEPT", "-p udp -j DROP");
    const { findings } = reportOn({ listeners: [udp(45000), udp(51820)], iptables });
    assert.deepEqual(findings.find(({ rule }) => rule === "source-port-bypass").ports, [51820]);
  });
});

describe("a UDP socket in two reports", () => {
  const changes = (before, after) => portChanges(reportOn(before), reportOn(after)).map(describeChange);
  const shut = input("-p udp -j DROP");

  it("opens if it is a server, and not if it is a client", () => {
    assert.deepEqual(changes({ listeners: [udp(45000)] }, { listeners: [udp(46000), udp(51820)] }), [
      "udp/51820 opened: socket of /usr/bin/app, exposure public",
    ]);
  });

  it("is compared once it has outlasted its owner's restart", () => {
    const before = { listeners: [udp(45000)], iptables: shut };
    assert.deepEqual(changes(before, { listeners: [udp(45000)] }), []);
    assert.deepEqual(changes(before, { listeners: [udp(45000, program("other", 200))] }), []);
    assert.match(changes(before, { listeners: [udp(45000, program("app", 200))] }).join(), /^udp\/45000 widened/);
  });

  it("neither opens nor closes because a rule now names it", () => {
    const [plain, named] = [{}, input("-p udp -m udp --dport 45000 -j ACCEPT")].map((iptables) => ({
      listeners: [udp(45000)],
      iptables,
    }));
    assert.deepEqual([changes(plain, named), changes(named, plain)], [[], []]);
  });
});

describe("a UDP socket from scan to scan", () => {
  let inode = 1000;
  const fresh = (port, pid, name = "app") => udp(port, program(name, pid), { inode: inode++ });
  /** The servers of the last scan. */
  const after = (scans, watch = createReboundWatch()) =>
    serversIn(audit(scans.map((listeners) => watch(nodeFacts({ listeners }))).at(-1), BUILT_IN_POLICY));

  it("is a server once another process of its owner binds its port", () => {
    assert.deepEqual(
      after([
        [fresh(45000, 1e3), fresh(46000, 1e3)],
        [fresh(45000, 2e3), fresh(47000, 2e3)],
      ]),
      [45000],
    );
  });

  it("is one even if the new process is slow to start, and binds another port first", () => {
    const early = fresh(47000, 2e3);
    assert.deepEqual(after([[fresh(45000, 1e3)], [], [early], [early], [early, fresh(45000, 2e3)]]), [45000]);
  });

  it("stays one while its owner cannot be read, and over a restart of the agent", () => {
    const again = fresh(45000, 2e3);
    assert.deepEqual(after([[fresh(45000, 1e3)], [again], [{ ...again, uid: 7, holder: {} }]]), [45000]);
    const watch = createReboundWatch();
    const last = [[fresh(45000, 1e3)], [again]].map((listeners) => watch(nodeFacts({ listeners }))).at(-1);
    assert.deepEqual(after([[again, fresh(46000, 2e3)]], createReboundWatch(audit(last, BUILT_IN_POLICY))), [45000]);
  });

  it("is none if it passes to a child, or if another program or the same process gets the port", () => {
    const first = fresh(45000, 1e3);
    assert.deepEqual(after([[first], [{ ...first, holder: program("app", 2e3) }]]), []);
    assert.deepEqual(after([[first], [fresh(45000, 2e3, "other")]]), []);
    assert.deepEqual(after([[first], [], [fresh(45000, 1e3)]]), []);
  });

  it("is none when a client that runs often, or holds many, meets an old port by chance", () => {
    assert.deepEqual(after([45000, 46000, 47000, 45000].map((port, run) => [fresh(port, 1e3 + run)])), []);
    const many = (first, pid) => sequence(100, (n) => fresh(first + 7 * n, pid));
    assert.deepEqual(after([many(45000, 1e3), many(45686, 2e3)]), []);
    assert.equal(after([many(45000, 1e3), many(45000, 2e3)]).length, 100);
  });

  it("keeps the same facts while nothing changes", () => {
    const watch = createReboundWatch();
    watch(nodeFacts({ listeners: [fresh(45000, 1e3)] }));
    const facts = nodeFacts({ listeners: [fresh(45000, 2e3)] });
    assert.equal(watch(facts).sockets, watch({ ...facts }).sockets);
  });
});
