import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { ciliumFactsWithApi } from "../../support/cilium-scenes.ts";
import { eventually } from "../../support/eventually.ts";
import { PORTSCOPE, PROJECT } from "../../support/processes.ts";
import { scratch } from "../../support/scratch.ts";
import { createHost, PYTHON } from "../support/host.ts";
import { connect, createTestbed, LINKS } from "../support/testbed.ts";
import { assertAnswers, loadFirewall, policyFlags, probes, REMOVE } from "./support.ts";

const [PUBLIC, PRIVATE] = [LINKS.outside.node, LINKS.peer.node];
const wildcards = (ports, protocol = "tcp") => ports.map((port) => ({ protocol, address: "::", port }));
const python = (script, ...args) => [PYTHON, "-BSu", "-c", `import socket, sys\n${script}`, ...args];

/** Prints what arrives on a socket of the type and protocol given, until it is stopped. */
const RECEIVE = `
s = socket.socket(socket.AF_INET, int(sys.argv[1]), int(sys.argv[2]))
s.bind(("", int(sys.argv[3])))
print("ready")
while True: print(s.recv(99)[-5:].decode("latin1"))`;
const SEND = `
s = socket.socket(socket.AF_INET, int(sys.argv[1]), int(sys.argv[2]))
s.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
s.bind(("", int(sys.argv[3])))
s.sendto(sys.argv[6].encode(), (sys.argv[4], int(sys.argv[5])))`;
const [DATAGRAM, RAW] = ["2", "3"];

async function started(host, argv) {
  const running = host.start(argv, { keepInputOpen: true });
  await eventually(() => assert.match(running.stdout, /ready/, running.stderr), 30);
  return running;
}

describe("portscope firewall on a host", () => {
  let testbed = null;
  let node = null;
  beforeEach(async () => {
    testbed = await createTestbed();
    node = testbed.node;
  });
  afterEach(() => testbed.close());

  const listRules = () => node.sh("nft --stateless list ruleset");

  it("changes nothing itself, loads twice to the same rules, is made again to the same bytes, and is removed whole", async () => {
    await node.listen(wildcards([7000, 7001]));
    await node.sh("nft add table inet other");
    const flags = policyFlags({ allow: [{ ports: 7000, from: "private" }] });
    const rulesBefore = await listRules();
    const file = await node.output([PORTSCOPE, "firewall", ...flags]);
    assert.equal(await listRules(), rulesBefore);

    await node.sh("nft -f -", file);
    const loaded = await listRules();
    await node.sh("nft -f -", file);
    assert.equal(await listRules(), loaded);
    assert.equal(await node.output([PORTSCOPE, "firewall", ...flags]), file);
    const snapshot = join(scratch({ "node.json": await node.output([PORTSCOPE, "snapshot"]) }), "node.json");
    assert.equal(await node.output([PORTSCOPE, "firewall", "--snapshot", snapshot, ...flags]), file);

    const broken = await node.run(["nft", "-f", "-"], { input: file.replace("goto to_this_node", "goto nowhere") });
    assert.notEqual(broken.code, 0);
    assert.equal(await listRules(), loaded);
    await node.sh(REMOVE);
    assert.equal(await listRules(), rulesBefore);
  });

  it("leaves alone replies, passing traffic, DHCP, ICMP, other protocols and a container that comes later", async () => {
    const { outside, peer } = testbed;
    await node.listen([...wildcards([7000]), ...wildcards([7000], "udp")]);
    await peer.listen([...wildcards([80]), ...wildcards([80], "udp")]);
    const receivers = {
      "67>68": await started(node, python(RECEIVE, DATAGRAM, "0", "68")),
      other: await started(node, python(RECEIVE, RAW, "253", "0")),
      icmp_: await started(node, python(RECEIVE, RAW, "1", "0")),
    };
    const { code } = await loadFirewall(node, ...policyFlags({}));
    assert.equal(code, 0);

    const container = await createHost();
    try {
      await connect(
        { host: node, device: "cali0123456789a", addresses: ["10.244.9.1"] },
        { host: container, device: "eth0", addresses: ["10.244.9.2"] },
      );
      assert.equal(await container.reaches("10.244.9.1", 7000), true);
    } finally {
      await container.close();
    }
    await assertAnswers(
      testbed,
      ["tcp", "udp"].flatMap((protocol) => [
        ...probes(false, ["outside", "peer"], [...PUBLIC, ...PRIVATE], [7000], protocol),
        ...probes(true, ["local", "pod"], [...PUBLIC, ...PRIVATE], [7000], protocol),
        ...probes(true, ["local", "outside"], LINKS.peer.own, [80], protocol),
      ]),
    );

    await outside.output(python(SEND, DATAGRAM, "0", "69", "198.51.100.255", "68", "69>68"));
    await outside.output(python(SEND, DATAGRAM, "0", "67", "255.255.255.255", "68", "67>68"));
    await outside.output(python(SEND, RAW, "253", "0", PUBLIC[0], "0", "other"));
    await outside.output(python(SEND, RAW, "1", "0", PUBLIC[0], "0", "........icmp_"));
    for (const [text, receiver] of Object.entries(receivers))
      await eventually(() => assert.ok(receiver.stdout.includes(text), text), 10);
    assert.doesNotMatch(receivers["67>68"].stdout, /69>68/);
  });

  it("follows an interface's new addresses, and lets in a service that starts later", async () => {
    await node.listen(wildcards([7000, 7001, 7002, 7003]));
    const allow = [
      { ports: 7000 },
      { ports: 7001, scope: ["loopback", "interface:eth1"] },
      { ports: 7002, scope: ["loopback", "primary"] },
      { ports: 7004, owner: { process: "late" } },
    ];
    await loadFirewall(node, ...policyFlags({ allow }));
    const gained = { eth0: ["192.0.2.10", "2001:db8:2::10"], eth1: ["10.78.0.10", "fd00:78::10"] };
    for (const [device, addresses] of Object.entries(gained))
      await node.sh(addresses.map((address) => `ip address add ${address} dev ${device}`).join("\n"));
    await node.listen(wildcards([7004, 7005]), "late");
    await assertAnswers(testbed, [
      ...probes(true, ["outside"], gained.eth0, [7000, 7002, 7004]),
      ...probes(false, ["outside"], gained.eth0, [7001, 7003, 7005]),
      ...probes(true, ["peer"], gained.eth1, [7000, 7001, 7004]),
      ...probes(false, ["peer"], gained.eth1, [7002, 7003, 7005]),
    ]);
  });

  it("closes a port on a link-local address", async () => {
    await node.listen(wildcards([7000, 7001]));
    await node.sh("ip address add fe80::10/64 dev eth0");
    await loadFirewall(node, ...policyFlags({ allow: [{ ports: 7000 }] }));
    const attempt = (port, seconds) =>
      testbed.outside.run(python(`socket.create_connection(("fe80::10%eth0", ${port}), ${seconds})`));
    assert.deepEqual([(await attempt(7000, 20)).code, (await attempt(7001, 1)).code], [0, 1]);
  });

  it("refuses to lock out an open SSH session, which would outlive the loading", async () => {
    const server = `
open("/proc/self/comm", "w").write("sshd")
s = socket.create_server(("::", 2222), family=socket.AF_INET6, dualstack_ipv6=True)
print("ready")
c, _ = s.accept()
for line in sys.stdin: c.send(line.encode())`;
    const client = `
c = socket.create_connection(("${PUBLIC[0]}", 2222))
print("ready")
while True: c.send(b"?"); print(c.recv(99).decode())`;
    const sshd = await started(node, python(server));
    const session = await started(testbed.outside, python(client));
    const allowing = (from) => policyFlags({ allow: [{ ports: 2222, from }] });

    const outputFile = join(scratch(), "firewall.nft");
    const refused = await node.run([PORTSCOPE, "firewall", ...allowing("private"), "--output-file", outputFile]);
    assert.deepEqual([refused.code, refused.stdout, existsSync(outputFile)], [2, "", false]);
    assert.match(refused.stderr, /198\.51\.100\.1 is connected to 198\.51\.100\.10 port 2222.*--allow-lockout/s);
    assert.equal((await node.run([PORTSCOPE, "firewall", ...allowing("198.51.100.1")])).code, 0);

    await loadFirewall(node, ...allowing("private"), "--allow-lockout");
    assert.equal(await testbed.outside.reaches(PUBLIC[0], 2222), false);
    for (const text of ["still", "there"]) {
      sshd.child.stdin.write(`${text}\n`);
      await eventually(() => assert.ok(session.stdout.includes(text)), 20);
    }
  });

  it("prints nothing from an incomplete audit", async () => {
    await node.listen(wildcards([7000]));
    await node.sh("nft -f -", "table inet odd { chain in { type filter hook input priority 0; ip ttl 7-70 drop; }; }");
    for (const flags of [[], ["--no-collector.netfilter"]]) {
      const { code, stdout, stderr } = await node.run([PORTSCOPE, "firewall", ...flags]);
      assert.deepEqual([code, stdout], [3, ""]);
      assert.match(stderr, flags.length > 0 ? /netfilter: disabled/ : /verdict unknown: tcp\/7000/);
    }
  });

  it("keeps names that others chose out of the rules", async () => {
    const hostile = 'x";flush;#';
    await node.sh("nft add table inet other");
    for (const name of [hostile, `weave${hostile}`]) {
      await node.output(["ip", "link", "add", "name", name, "type", "bridge"]);
      await node.output(["ip", "link", "set", "dev", name, "up"]);
    }
    await node.output(["ip", "address", "add", "192.0.2.1/24", "dev", hostile]);
    await node.listen(wildcards([7000, 7001]), "\nflush ruleset");
    const name = `${"é".repeat(90)}" drop\n$x\\.yaml`;
    const policy = JSON.stringify({
      version: 1,
      allow: [{ ports: 7000, scope: ["loopback", "interface:x?*", "primary"] }],
    });
    const { rules } = await loadFirewall(node, "--policy", join(scratch({ [name]: policy }), name));
    assert.equal(await node.sh("nft list tables"), "table inet other\ntable inet portscope_policy\n");
    assert.match(rules, /^# .*\\x0aflush ruleset/m);
    await assertAnswers(testbed, [
      ...probes(true, ["outside"], ["192.0.2.1", PUBLIC[0]], [7000]),
      ...probes(false, ["outside"], ["192.0.2.1", PUBLIC[0]], [7001]),
    ]);
  });

  it("keeps a snapshot's names for the node and its Services, and a policy's own text, as text", async () => {
    // Cilium's maps hold no names, so a port's owner is whatever the API says.
    const facts = ciliumFactsWithApi("c119-default");
    const rulesFor = async (text) => {
      const services = facts.kubernetes.services.map((service, index) => ({
        ...service,
        namespace: `a${text}`,
        name: `s${index}${text}`,
        scopeAnnotation: index % 2 === 0 ? undefined : "any, interface:none\\",
      }));
      const snapshot = {
        snapshotVersion: 2,
        ...facts,
        node: { ...facts.node, name: `node${text}` },
        kubernetes: { ...facts.kubernetes, services },
      };
      const file = join(scratch({ "node.json": JSON.stringify(snapshot) }), "node.json");
      const odd = ["@set", "$x", '"drop"', "a\\", "{}", "#"].map((name) => `interface:${name}`);
      const flags = policyFlags({
        nodePorts: { scope: ["loopback", ...odd], services: [{ namespace: "a*", service: "s1*", scope: "any" }] },
        allow: [{ ports: 7000, reason: `because${text}`, approver: `someone${text}` }],
      });
      const { rules } = await loadFirewall(node, "--snapshot", file, ...flags);
      assert.match(rules, /^# +tcp\/30080, NodePort of[\s#]+a/m);
      assert.doesNotMatch(rules, /(?!\n)[\p{Cc}\p{Cf}\p{Zl}]/u);
      return (await listRules()).replace(/comment "[^"]*"/g, "");
    };
    await node.sh("nft add table inet other");
    const plain = await rulesFor("");
    const hostile = ["\nflush ruleset\n", "\rflush ruleset", '"; flush ruleset; #\\', "\u2028\u202e\x1b[2J\0`$x`"];
    for (const text of [...hostile, `${" x".repeat(60)} flush ruleset`])
      assert.equal(await rulesFor(text), plain, text);
  });

  it("is undone by the manual's timer", async () => {
    const manual = readFileSync(`${PROJECT}docs/firewall.md`, "utf8");
    const [line] = manual.match(/^sudo setsid .*sleep 120.*$/m);
    await node.listen(wildcards([7000]));
    await loadFirewall(node, ...policyFlags({}));
    await node.sh(line.replace("sudo ", "").replace("120", "2"));
    await eventually(async () => assert.equal(await listRules(), ""), 30);
  });
});
