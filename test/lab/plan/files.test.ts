import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { eventually } from "../../support/eventually.ts";
import { PORTSCOPE } from "../../support/processes.ts";
import { scratch } from "../../support/scratch.ts";
import { createTestbed } from "../support/testbed.ts";
import { briefly, plan } from "./support.ts";

const NODE = `nft flush ruleset
nft -f - <<'END'
table inet host {
  set admins { type ipv4_addr; flags interval; elements = { 10.77.0.0/24, 192.0.2.0/24 }; }
  set unused { type inet_service; elements = { 9100 }; }
  chain input {
    type filter hook input priority 0; policy drop
    iif lo accept
    ct state established accept
    iif eth1 tcp dport 5432 ip saddr @admins accept
    tcp dport 22 accept
  }
}
END
ipset create -exist spare hash:ip; ipset create -exist banned hash:net; ipset destroy spare; ipset add -exist banned 203.0.113.0/24
iptables -t nat -N DOCKER
iptables -t nat -A PREROUTING -m addrtype --dst-type LOCAL -j DOCKER
iptables -t nat -A DOCKER ! -i cni0 -p tcp --dport 8080 -j DNAT --to-destination 10.244.0.2:8080
iptables -A INPUT -p tcp -m multiport --dports 22,23 -m set --match-set banned src -j REJECT --reject-with tcp-reset`;
const POLICY = "version: 1\nallow:\n  - { protocol: tcp, ports: [22], scope: [any], reason: SSH }\n";
const WITHOUT_SYS_ADMIN = ["setpriv", "--bounding-set=-sys_admin"];

describe("plan, on rule files", () => {
  let testbed;
  let node;
  let rules;
  const listRules = () =>
    node.sh("nft --stateless --handle list ruleset 2>&1; ipset save; iptables-legacy-save | grep -v '^#' || true");
  const nft = (text, ...flags) => plan(node, ["--nft", "-", ...flags], `${text}\n`);
  const refusal = (flags, input = "") => node.run([PORTSCOPE, "plan", ...flags], { input });

  async function snapshot(edit = (facts) => facts) {
    const file = join(scratch(), "node.json");
    writeFileSync(file, JSON.stringify(edit(JSON.parse(await node.output([PORTSCOPE, "snapshot"])))));
    return ["--snapshot", file];
  }

  before(async () => {
    testbed = await createTestbed();
    ({ node } = testbed);
    await node.sh(NODE);
    await node.listen([22, 9100].map((port) => ({ protocol: "tcp", address: "0.0.0.0", port })));
    const serve = "import socket,sys\ns=socket.create_server(('',5432))\nprint('up',flush=True);sys.stdin.read()";
    const server = node.start(["/usr/bin/python3", "-c", serve], { keepInputOpen: true });
    await eventually(() => assert.equal(server.stdout, "up\n", server.stderr));
    const hold = "exec 3<>/dev/tcp/10.77.0.10/5432; echo held; read -r _";
    const client = testbed.peer.start(["bash", "-ec", hold], { keepInputOpen: true });
    await eventually(() => assert.equal(client.stdout, "held\n", client.stderr));
    rules = await listRules();
  });
  afterEach(async () => assert.equal(await listRules(), rules, "the node's rules were touched"));
  after(() => testbed.close());

  it("tells what flush ruleset does to a Docker host, from a snapshot too", async () => {
    for (const source of [[], await snapshot()]) {
      const forecast = await nft("flush ruleset", ...source);
      assert.deepEqual(briefly(forecast), [
        "widened tcp/22",
        "widened tcp/5432",
        "closed tcp/8080",
        "widened tcp/9100",
      ]);
      assert.deepEqual([forecast.code, forecast.complete], [1, true]);
      assert.ok(forecast.findings.some(({ port }) => port === 9100));
    }
  });

  it("finds no change in the saved rules", async () => {
    const forecast = await plan(node, ["--iptables", "-"], await node.sh("iptables-save"));
    assert.deepEqual([forecast.code, forecast.changes, forecast.findings, forecast.resolved], [0, [], [], []]);
  });

  it("names the client that one address less cuts off, and the approved port", async () => {
    const forecast = await nft("insert rule inet host input ip saddr 10.77.0.2 tcp dport 5432 drop");
    assert.deepEqual([forecast.code, briefly(forecast)], [1, ["narrowed tcp/5432"]]);
    assert.deepEqual(forecast.changes[0].clients, [{ source: "10.77.0.2", connections: 1 }]);
    const spared = await nft("delete element inet host admins { 192.0.2.0/24 }");
    assert.deepEqual([spared.code, briefly(spared), spared.changes[0].clients], [0, ["narrowed tcp/5432"], []]);
    const policy = ["--policy", join(scratch({ "policy.yaml": POLICY }), "policy.yaml")];
    const table = await refusal(
      [...policy, "--iptables", "-", "--noflush"],
      "*filter\n-A INPUT -p tcp -j DROP\nCOMMIT\n",
    );
    assert.equal(table.code, 1, table.stderr);
    assert.match(
      table.stdout,
      /CUT OFF\n {2}tcp\/5432: 10.77.0.2 \(1 connection\)\n {2}Approved, and losing reach: tcp\/22\n/,
    );
  });

  it("takes includes, variables, handles and sets that no rule uses yet", async () => {
    const [, handle] = /dport 22 accept # handle (\d+)/.exec(rules);
    const folder = scratch({
      "more.nft": `add rule inet host input iif $link tcp dport @unused accept\ndelete rule inet host input handle ${handle}\n`,
    });
    writeFileSync(join(folder, "main.nft"), `define link = eth0\ninclude "${folder}/more.nft"\n`);
    const forecast = await plan(node, ["--nft", join(folder, "main.nft")]);
    assert.deepEqual(briefly(forecast), ["narrowed tcp/22", "widened tcp/9100"]);
    assert.equal(forecast.changes[1].addresses[0], "198.51.100.10");
  });

  it("gives the tool's own message and line for a file that would be refused", async () => {
    for (const [flags, input, message] of [
      [["--nft", "-"], "\nadd rule inet host nowhere accept\n", /-:2:\d+-\d+: Error: .*No such file/],
      [["--nft", "-"], "flush ruleset\r\n", /Windows line ends/],
      [["--iptables", "-"], "*filter\n-A INPUT --port\nCOMMIT\n", /line: 2/],
      [["--iptables", "-"], "*filter\n-A INPUT --modprobe=/bin/true\nCOMMIT\n", /-:2: plan runs no program/],
      [[], "", /Name the change/],
    ]) {
      const { code, stderr } = await refusal(flags, input);
      assert.equal(code, 2, stderr);
      assert.match(stderr, message);
    }
  });

  it("exits 3 if the change edits a table that cannot be rebuilt exactly, and not if it replaces that", async () => {
    const older = await snapshot(({ rulecopy: _, collectors, ...rest }) => ({
      ...rest,
      collectors: collectors.filter(({ name }) => name !== "rulecopy"),
    }));
    const edited = await snapshot((facts) => {
      facts.netfilter.tables.find(({ name }) => name === "host").chains[0].rules.pop();
      return facts;
    });
    for (const source of [older, edited]) {
      const forecast = await nft("add rule inet host input accept", ...source);
      assert.deepEqual([forecast.code, forecast.complete, forecast.changes], [3, false, []]);
      assert.match(forecast.notSeen[0], /table inet host cannot be rebuilt exactly/);
      assert.ok(briefly(await nft("flush ruleset", ...source)).includes("closed tcp/8080"));
    }
  });

  it("makes do with a user namespace, and else names the privilege", async () => {
    const flags = ["--nft", "-", ...(await snapshot())];
    assert.ok(briefly(await plan(node, flags, "flush ruleset\n", WITHOUT_SYS_ADMIN)).includes("closed tcp/8080"));
    for (const [script, message] of [
      ['echo "unshare: unshare failed: Operation not permitted" >&2; exit 1', /CAP_SYS_ADMIN/],
      ['while [ "$1" != -- ]; do shift; done; shift; exec "$@"', /no new network namespace/],
    ]) {
      const folder = scratch();
      writeFileSync(join(folder, "unshare"), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
      const forecast = await plan(node, flags, "flush ruleset\n", ["env", `PATH=${folder}:${process.env.PATH}`]);
      assert.equal(forecast.code, 3);
      assert.match(forecast.notSeen[0], message);
    }
  });

  it("rebuilds every kind of statement that the decoder knows", async () => {
    const text = readFileSync("test/fixtures/netfilter/rules.nft", "utf8");
    await testbed.outside.sh("ip link add eth1 type bridge; ip link add cni0 type bridge; nft -f -", text);
    const additions = [...text.matchAll(/^table (\w+ \w+)/gm)].map(([, table]) => `add chain ${table} added\n`);
    for (const input of [additions.join(""), `# by handle\n${additions.join("")}`])
      assert.doesNotMatch((await plan(testbed.outside, ["--nft", "-"], input)).notSeen.join(), /rebuilt|copy/);
  });
});
