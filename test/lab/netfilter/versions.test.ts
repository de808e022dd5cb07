import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { ipsetsInListing } from "../../../agent/audit/format-1/ipsets.ts";
import { parseRuleset } from "../../../lib/ruleset/parse.ts";
import { wrongClaims } from "../../support/claims.ts";
import { PORTSCOPE } from "../../support/processes.ts";
import { SCENES, scenePath } from "../../support/scenes.ts";
import { scratch } from "../../support/scratch.ts";
import { createHost } from "../support/host.ts";
import { preferring, ruleTools } from "../support/rule-tools.ts";
import { withoutCounters } from "../support/scene.ts";
import { createTestbed, LINKS, send } from "../support/testbed.ts";

const PORTS = [22, 80, 443, 6379, 30099];

describe("rules that another version of their tool wrote", () => {
  let testbed;
  let node;
  beforeEach(async () => {
    testbed = await createTestbed();
    node = testbed.node;
  });
  afterEach(() => testbed.close());

  const writeWith = (age, script) => node.sh(`PATH=${ruleTools(age)}:$PATH\n${script}`);

  async function auditWith(folder) {
    const { stdout } = await node.run([PORTSCOPE, "--audit", "--output=json"], preferring(folder));
    const report = JSON.parse(stdout);
    assert.ok(report.complete, JSON.stringify(report.collectors));
    return report;
  }

  /** Opens `PORTS`, and gives what real packets from outside find there. */
  async function probe() {
    await node.listen(PORTS.map((port) => ({ protocol: "tcp", address: "0.0.0.0", port })));
    const [address, source] = [LINKS.outside.node[0], LINKS.outside.own[0]];
    return send(
      testbed,
      PORTS.map((port) => ({ from: "outside", protocol: "tcp", address, source, port })),
    );
  }

  const answering = (probes) => probes.filter(({ reachable }) => reachable).map(({ port }) => port);

  it("reads the ports and marks that iptables 1.8.7 leaves out", async () => {
    await writeWith(
      "new",
      `iptables-nft -A INPUT -p tcp --dport 30099 -j REJECT
      iptables-nft -A INPUT -p tcp --dport 80 -m hashlimit --hashlimit-upto 10000/s --hashlimit-burst 10000 --hashlimit-name web -j DROP
      iptables-nft -t mangle -A PREROUTING -p tcp --dport 443 -j MARK --set-mark 7
      iptables-nft -A INPUT -m mark --mark 7 -m comment --comment marked -j REJECT`,
    );
    const old = ruleTools("old");
    assert.match(await node.output([join(old, "iptables-nft-save")]), /^-A INPUT -p tcp -j REJECT/m);
    const probes = await probe();
    assert.deepEqual(answering(probes), [22, 6379]);
    assert.deepEqual(wrongClaims((await auditWith(old)).ports, probes), []);
  });

  it("reads sets that ipset 7.10 refuses to list", async () => {
    await writeWith(
      "new",
      `ipset create friends hash:ip netmask 24; ipset add friends ${LINKS.outside.own[0]}
      ipset create doors hash:net,port; ipset add doors 198.51.0.0/16,tcp:80; ipset add doors 198.51.0.0/16,tcp:443
      ipset add doors 198.51.100.0/24,tcp:443 nomatch; ipset create both list:set; ipset add both doors
      iptables-nft -A INPUT -p tcp --dport 22 -m set --match-set friends src -j ACCEPT
      iptables-nft -A INPUT -m set --match-set both src,dst -j ACCEPT; iptables-nft -A INPUT -p tcp -j REJECT`,
    );
    const old = ruleTools("old");
    assert.match((await node.run([join(old, "ipset"), "save"])).stderr, /Kernel and userspace incompatible/);
    const probes = await probe();
    assert.deepEqual(answering(probes), [22, 80]);
    assert.deepEqual(wrongClaims((await auditWith(old)).ports, probes), []);
  });

  it("reads sets of nft 1.1.3, on which older ones crash", async () => {
    await writeWith(
      "new",
      `nft -f - <<<'table inet t {
        set near { type ipv4_addr; flags interval; elements = { 10.0.0.0/8, 198.51.100.0-198.51.100.5 }; }
        chain c {
          type filter hook input priority 0; policy drop;
          ct state established,related accept; fib saddr . iif oif missing drop
          tcp dport { 22, 6000-7000 } ip saddr @near accept; tcp dport vmap { 80 : accept, 443 : drop }
        }
      }'`,
    );
    const old = ruleTools("old");
    assert.notEqual((await node.run([join(old, "nft"), "list", "ruleset"])).code, 0);
    const probes = await probe();
    assert.deepEqual(answering(probes), [22, 80, 6379]);
    assert.deepEqual(wrongClaims((await auditWith(old)).ports, probes), []);
  });
});

describe("iptables rules that are read over netlink", () => {
  const ODD_RULES = String.raw`*filter
:INPUT DROP
:odd -
-A INPUT ! -s 10.0.0.0/9 -d 10.1.0.0/255.255.0.255 ! -i eth+ -p udp -m udp ! --sport 1:1023 --dport 53 -g odd
-A INPUT -p tcp -m tcp --sport 20 --dport 21 -m comment --comment "it's \"so\"" -j odd
-A INPUT -p tcp -m tcp ! --tcp-flags FIN,SYN,RST,ACK SYN -m state --state NEW -m conntrack --ctstate DNAT -j DROP
-A INPUT -p tcp -m tcp --dport 5:6 ! --tcp-option 4 -j RETURN
-A INPUT -p sctp -m sctp --sport 7 ! --dport 8:9
-A INPUT -f -m mark ! --mark 0x10/0xf0 -m multiport -p tcp --dports 1,2 -m multiport --sports 3,4
-A odd -m recent ! --rcheck --seconds 10 --reap --hitcount 2 --rttl --name one --mask 255.255.255.0 --rdest -j LOG
-A odd -m addrtype ! --src-type UNICAST,LOCAL --dst-type BROADCAST --limit-iface-in -j NFLOG --nflog-prefix "a b" --nflog-group 2
-A odd -m statistic --mode random ! --probability 0.25 -m statistic --mode nth --every 3 --packet 0 -j ACCEPT
COMMIT
`;
  const saves = SCENES.filter((name) => /docker-ufw|portmap|k117-iptables-default|k134-iptables-default/.test(name))
    .flatMap((scene) => ["iptables-nft", "ip6tables-nft"].map((tool) => [tool, scenePath(scene, `${tool}.save`)]))
    .filter(([, path]) => existsSync(path))
    .map(([tool, path]) => [tool, withoutCounters(readFileSync(path, "utf8"))]);
  /** Some versions print a default burst, or two spaces for one. */
  const rulesIn = (text) => text.replace(/ --limit-burst 5 | {2}/g, " ").match(/^-A .*\S/gm) ?? [];

  for (const age of ["old", "installed", "new"]) {
    it(`are word for word what the ${age} iptables prints of its own rules`, async () => {
      const tools = preferring(age === "installed" ? scratch() : ruleTools(age));
      const node = await createHost();
      try {
        for (const [tool, rules] of [["iptables-nft", ODD_RULES], ...saves]) {
          await node.sh("nft flush ruleset");
          await node.output([`${tool}-restore`], { ...tools, input: rules });
          const { netfilter } = JSON.parse(await node.output([PORTSCOPE, "snapshot"], tools));
          const chains = parseRuleset(netfilter).tables.flatMap((table) => [...table.chains.values()]);
          const text = chains.flatMap((chain) => chain.rules.map((rule) => rule.text)).join("\n");
          const isRead = (line) => !/^-A KUBE-S/.test(line) || chains.some(({ name }) => name === line.split(" ")[1]);
          const printed = rulesIn(await node.output([`${tool}-save`], tools)).filter(isRead);
          assert.deepEqual(text.split("\n").filter(Boolean).sort(), printed.sort());
        }
      } finally {
        await node.close();
      }
    });
  }
});

describe("ipsets that are read over netlink", () => {
  const ENTRIES = {
    "hash:ip timeout 900 counters": "10.0.0.1",
    "hash:net family inet6": "fd00:1::/33 nomatch",
    "hash:ip,port,net": "10.0.0.1,udp:53,10.1.0.0/16",
    "hash:net,iface": "10.0.0.0/8,physdev:eth0",
    "bitmap:port range 1-100": "22",
    "bitmap:ip range 10.0.0.0/24": "10.0.0.7",
  };

  it("have the entries that ipset prints, in sets of several types", async () => {
    const node = await createHost();
    try {
      for (const [index, [type, entry]] of Object.entries(ENTRIES).entries())
        await node.sh(`ipset create s${index} ${type}; ipset add s${index} ${entry}
          ${type.includes("inet6") ? "ip6" : "ip"}tables-nft -A INPUT -m set --match-set s${index} src,dst,src`);
      const { netfilter } = JSON.parse(await node.output([PORTSCOPE, "snapshot"]));
      const entriesIn = (sets) =>
        Object.fromEntries(sets.map(({ name, parts, entries, exceptions }) => [name, [parts, entries, exceptions]]));
      assert.equal(netfilter.ipsets.length, Object.keys(ENTRIES).length);
      assert.deepEqual(entriesIn(netfilter.ipsets), entriesIn(ipsetsInListing(await node.sh("ipset save"))));
    } finally {
      await node.close();
    }
  });
});
