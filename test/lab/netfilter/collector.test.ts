import assert from "node:assert/strict";
import { chmodSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { eventually } from "../../support/eventually.ts";
import { fromOutside } from "../../support/node-facts.ts";
import { output, PORTSCOPE } from "../../support/processes.ts";
import { scratch } from "../../support/scratch.ts";
import { createTestbed } from "../support/testbed.ts";

const TOOLS = ["iptables-nft-save", "ip6tables-nft-save", "iptables-legacy-save", "ip6tables-legacy-save"];
const RULES_FOR = {
  "iptables-nft-save": "iptables-nft -A INPUT -p tcp -m multiport --dports 22 -j DROP",
  "iptables-legacy-save": "iptables-legacy -A INPUT -p tcp --dport 22 -j DROP",
};
const IPSET_DROP =
  "ipset create banned hash:net; ipset add banned 203.0.113.0/24; iptables-nft -A INPUT -m set --match-set banned src -j DROP";

/** An environment in which `tool` is this script, where $REAL is the real one, or is missing. It has neither nft nor ipset. */
async function withTool(tool, script) {
  const real = async (name) => (await output(["sh", "-c", `command -v ${name}`])).trim();
  const folder = scratch(
    script === undefined ? {} : { [tool]: `#!/bin/sh\nPATH=/usr/bin:/bin REAL=${await real(tool)}\n${script}\n` },
  );
  if (script !== undefined) chmodSync(join(folder, tool), 0o755);
  for (const name of [...TOOLS.filter((other) => other !== tool), "nsenter"])
    symlinkSync(await real(name), join(folder, name));
  symlinkSync(process.execPath, join(folder, "node"));
  return { env: { PATH: folder }, folder };
}

describe("the netfilter collector", () => {
  let testbed;
  let node;
  beforeEach(async () => {
    testbed = await createTestbed();
    node = testbed.node;
    await node.listen([{ protocol: "tcp", address: "0.0.0.0", port: 22 }]);
  });
  afterEach(() => testbed.close());

  const stateOf = (report) => report.collectors.find(({ name }) => name === "netfilter");
  const ssh = (report) => fromOutside(report.ports.find(({ port }) => port === 22));

  async function auditWith(tool, script) {
    const { code, stdout, stderr } = await node.run(
      [PORTSCOPE, "--audit", "--output=json"],
      await withTool(tool, script),
    );
    assert.equal(stderr, "");
    return { code, report: JSON.parse(stdout) };
  }

  function startAgent(options) {
    const file = join(scratch(), "report.json");
    const agent = node.start(
      [PORTSCOPE, "--interval=100ms", "--web.listen-address=", "--output=json", "--output-file", file],
      options,
    );
    return Object.assign(agent, { report: () => JSON.parse(readFileSync(file, "utf8")) });
  }

  for (const [tool, rules] of Object.entries(RULES_FOR)) {
    it(`fails, naming the cause, when ${tool} is missing, crashes or stops short`, async () => {
      await node.sh(rules);
      for (const [script, cause] of [
        [undefined, "is not on the PATH"],
        ["kill -SEGV $$", "crashed with SIGSEGV"],
        ['$REAL "$@" | head -c -9; exit 1', "failed"],
        ['all=$($REAL "$@"); printf %s "$all" | head -c $(($(printf %s "$all" | wc -c) / 2))', "is incomplete"],
        ["true", "is incomplete"],
      ]) {
        const { code, report } = await auditWith(tool, script);
        assert.match(stateOf(report).detail, new RegExp(`${tool} ${cause}`));
        assert.deepEqual(
          [code, report.complete, stateOf(report).status, ssh(report).verdict],
          [3, false, "failed", "unknown"],
        );
      }
    });
  }

  it("gives up on a tool that hangs, and leaves no process behind", async () => {
    await node.sh(RULES_FOR["iptables-nft-save"]);
    const { code, report } = await auditWith("iptables-nft-save", "sleep 100; true");
    assert.deepEqual([code, stateOf(report).detail.split(".")[0]], [3, "iptables-nft-save timed out after 20 s"]);
    await eventually(async () => assert.doesNotMatch(await node.sh("ps -eo comm"), /sleep|nft/), 10);
  });

  it("needs no tool for native rules, nor for the extensions that it decodes", async () => {
    assert.equal(ssh((await auditWith("iptables-nft-save")).report).verdict, "open");
    for (const rules of [
      "iptables-nft -A INPUT -p tcp --dport 22 -m comment --comment ssh -m addrtype --dst-type LOCAL -j DROP",
      "nft 'table inet t { chain c { type filter hook input priority 0; tcp dport 22 meta length != 1 drop; }; }'",
    ]) {
      await node.sh(`nft flush ruleset; ${rules}`);
      assert.equal(ssh((await auditWith("iptables-nft-save")).report).verdict, "blocked", rules);
    }
  });

  it("takes an ipset's interface as a prefix where its entry says so", async () => {
    await node.sh(`ipset create links hash:net,iface; ipset add links 0.0.0.0/0,eth wildcard
      iptables-nft -A INPUT -m set --match-set links src,src -j DROP`);
    assert.equal(await testbed.outside.reaches("198.51.100.10", 22), false);
    assert.equal(ssh((await node.audit()).report).verdict, "blocked");
  });

  it("reads a native rule rightly in a table of iptables', however large", async () => {
    const filler = Array.from(
      { length: 5000 },
      (_, index) => `-A FILLER -m multiport -p tcp --dports ${30000 + index} -j DROP`,
    );
    const rules = [
      "-A INPUT -j FILLER",
      "-A FILLER -j drop",
      ...filler,
      "-A INPUT -p tcp -m multiport --dports 22 -j DROP",
    ];
    await node.sh("iptables-nft-restore", ["*filter", ":FILLER -", ":drop -", ...rules, "COMMIT\n"].join("\n"));
    // iptables-nft-save prints this range as its last address.
    await node.sh("nft insert rule ip filter INPUT ip saddr 198.51.100.0-198.51.100.5 counter accept");
    assert.ok(await testbed.outside.reaches("198.51.100.10", 22));
    for (const change of ["true", "iptables-nft -A drop -s 203.0.113.0/24 -j DROP"]) {
      await node.sh(change);
      const { verdict, sources } = ssh((await node.audit()).report);
      assert.deepEqual([verdict, sources], ["restricted", ["198.51.100.0/30", "198.51.100.4/31"]], change);
    }
  });

  it("backs off from a tool that crashes on every scan, leaves no zombie, and recovers", async () => {
    await node.sh(RULES_FOR["iptables-nft-save"]);
    const notes = scratch({ broken: "", calls: "" });
    const agent = startAgent(
      await withTool(
        "iptables-nft-save",
        `[ -e ${notes}/broken ] || exec $REAL "$@"; echo >>${notes}/calls; kill -SEGV $$`,
      ),
    );
    await eventually(() => assert.ok(agent.report().agent.scans >= 40));
    const calls = readFileSync(join(notes, "calls"), "utf8").length;
    assert.ok(calls > 2 && calls < agent.report().agent.scans / 4, `${calls} calls`);
    await eventually(async () => assert.doesNotMatch(await node.sh("ps -eo stat"), /Z/), 10);
    rmSync(join(notes, "broken"));
    await eventually(() => assert.deepEqual([agent.report().complete, ssh(agent.report()).verdict], [true, "blocked"]));
  });

  it("lists unchanged rules once, and yet shows any change within two scans", async () => {
    await node.sh(
      `${IPSET_DROP}; iptables-legacy -A INPUT -j ACCEPT; nft -f -`,
      "table inet t { set late { type ipv4_addr; flags timeout; }; chain c { type filter hook input priority 0; ip saddr @late drop; }; }",
    );
    const notes = scratch({ calls: "" });
    const agent = startAgent(await withTool("iptables-nft-save", `echo >>${notes}/calls; exec $REAL "$@"`));
    const twoScansOn = async () => {
      // The scan under way may have begun before the change.
      const enough = (await eventually(agent.report)).agent.scans + 2;
      await eventually(() => assert.ok(agent.report().agent.scans >= enough));
      return ssh(agent.report()).except;
    };
    assert.deepEqual(await twoScansOn(), ["203.0.113.0/24"]);
    assert.equal(readFileSync(join(notes, "calls"), "utf8").length, 1);
    for (const [change, except] of [
      ["ipset flush banned; ipset add banned 9.0.0.0/8", ["9.0.0.0/8"]],
      ["iptables-legacy -I INPUT -s 11.0.0.0/8 -j DROP", ["9.0.0.0/8", "11.0.0.0/8"]],
      ["iptables-nft -F INPUT", ["11.0.0.0/8"]],
      ["nft add element inet t late '{ 13.0.0.1 timeout 6s }'", ["11.0.0.0/8", "13.0.0.1/32"]],
      // An element that expires moves no generation.
      ["while nft list set inet t late | grep elements; do sleep 0.2; done", ["11.0.0.0/8"]],
    ]) {
      await node.sh(change);
      assert.deepEqual(await twoScansOn(), except, change);
    }
  });

  it("reads a table that a running program owns, as firewalld's is", async () => {
    const owner = node.start(["nft", "--interactive"], { keepInputOpen: true });
    owner.child.stdin.write(`add table inet t { flags owner; }
      add set inet t s { type inet_service; elements = { 22 }; }; add set inet t spare { type inet_service; }
      add chain inet t c { type filter hook input priority 0; }; add chain inet t zone; add rule inet t c jump zone
      add rule inet t zone tcp dport @s drop\n`);
    await eventually(async () => assert.match(await node.sh("nft list ruleset"), /@s drop/));
    const { report } = await node.audit();
    assert.deepEqual([report.complete, ssh(report).verdict], [true, "blocked"]);
  });

  it("follows a packet through a bridge's port", async () => {
    await node.sh(`ip link add br0 address $(cat /sys/class/net/eth0/address) type bridge; ip address flush dev eth0; ip link set eth0 master br0
      ip address add 198.51.100.10/24 dev br0; ip link set br0 up; ip route add default via 198.51.100.1`);
    const agrees = async (answers) => {
      const { report } = await node.audit();
      const { verdict } = report.ports[0].reach.find((reach) => reach.interface === "br0");
      await eventually(
        async () =>
          assert.deepEqual(
            [await testbed.outside.reaches("198.51.100.10", 22), verdict],
            [answers, answers ? "open" : "blocked"],
          ),
        10,
      );
    };
    await agrees(true);
    for (const [family, hook] of [
      ["bridge", "input"],
      ["netdev", "ingress device eth0"],
    ]) {
      await node.sh(
        `nft 'flush ruleset; add table ${family} t; add chain ${family} t c { type filter hook ${hook} priority 0; }; add rule ${family} t c iifname eth0 tcp dport 22 drop'`,
      );
      await agrees(false);
    }
  });
});
