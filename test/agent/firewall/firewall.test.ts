import assert from "node:assert/strict";
import { audit } from "../../../agent/audit/audit.ts";
import { loadPolicy } from "../../../agent/audit/load-policy.ts";
import { containerArrivals } from "../../../agent/firewall/containers.ts";
import { CannotProve } from "../../../agent/firewall/firewall.ts";
import { sessionNamedBy } from "../../../agent/firewall/lockout.ts";
import { tableOf } from "../../../agent/firewall/table.ts";
import { clusterFacts, withStatus } from "../../support/cluster-facts.ts";
import { isListed, reachFindings } from "../../support/firewall.ts";
import { LINKS } from "../../support/links.ts";
import { nodeFacts } from "../../support/node-facts.ts";
import { SCENES, sceneFacts } from "../../support/scenes.ts";
import { STOCK, stockFacts } from "../../support/stock.ts";
import { assertRandomPoliciesHold, loaded, numbers, plan } from "./support.ts";

const [PUBLIC, PRIVATE] = [LINKS.outside.node[0], LINKS.peer.node[0]];

const held = (process, listener) => ({
  ...listener,
  holder: { pid: listener.port, process, exe: `/usr/sbin/${process}` },
});

/** Who of the two neighbours reaches the port, each on the address that faces it. */
function reachedBy({ keeps, remains }, port, protocol = "tcp") {
  const reaches = (from) => isListed([...keeps, ...remains], { protocol, port, from, address: LINKS[from].node[0] });
  return ["outside", "peer"].filter(reaches).join();
}

describe("planFirewall", () => {
  describe("lets in what the policy allows", () => {
    const facts = nodeFacts({ listeners: [7000] });
    for (const [entries, who] of [
      [[], ""],
      [[{}], "outside,peer"],
      [[{ scope: "10.77.0.0/24" }], "peer"],
      [[{ scope: "primary" }], "outside"],
      [[{ scope: "interface:e?h1" }], "peer"],
      [[{ scope: "loopback" }], ""],
      [[{ from: "interface:eth0" }], "outside"],
      [[{ scope: PRIVATE, from: "198.51.100.0/24" }], ""],
      [[{ scope: PRIVATE }, { from: "198.51.100.1" }], "outside,peer"],
      [[{ protocol: "udp" }], ""],
      [[{ owner: { process: "server" } }], "outside,peer"],
      [[{ owner: { process: "another" } }], ""],
      [[{ ports: "any", owner: { process: "server" } }], "outside,peer"],
      [[{ expires: "2020-01-01" }], ""],
      [[{ nodes: { names: ["elsewhere"] } }], ""],
    ]) {
      it(`${JSON.stringify(entries)}: ${who || "nobody"}`, async () => {
        const allow = entries.map((entry) => ({ ports: 7000, ...entry }));
        assert.equal(reachedBy(await plan(facts, { allow }), 7000), who);
      });
    }
  });

  it("tells two programs with one number apart by their addresses", async () => {
    const listeners = [held("wide", { port: 7000 }), held("narrow", { port: 7000, address: PRIVATE })];
    for (const [process, who] of [
      ["wide", "outside"],
      ["narrow", "peer"],
    ]) {
      const firewall = await plan(nodeFacts({ listeners }), { allow: [{ ports: 7000, owner: { process } }] });
      assert.deepEqual([reachedBy(firewall, 7000), firewall.remains], [who, []]);
    }
  });

  it("narrows a NodePort by its exception, an entry and its annotation, and lets none of them lift the scope", async () => {
    const facts = clusterFacts("k134-iptables-default");
    const { namespace, name } = facts.kubernetes.services.find(({ ports }) => ports[0].nodePort === 30080);
    const annotated = (scopeAnnotation) => {
      const services = facts.kubernetes.services.map((service) => ({ ...service, scopeAnnotation }));
      return { ...facts, kubernetes: { ...facts.kubernetes, services } };
    };
    const services = [{ namespace, service: name, scope: "any" }];
    for (const [node, policy, who] of [
      [facts, {}, ""],
      [facts, { nodePorts: { scope: "primary" } }, "peer"],
      [facts, { nodePorts: { scope: "loopback", services } }, "outside,peer"],
      [facts, { nodePorts: { scope: "loopback" }, allow: [{ ports: "30000-32767" }] }, ""],
      [facts, { nodePorts: { scope: "any" }, allow: [{ ports: 30080, from: "private" }] }, "peer"],
      [annotated("interface:eth0"), { nodePorts: { scope: "any" } }, "outside"],
      [annotated("any"), { nodePorts: { scope: "private" } }, "peer"],
    ])
      assert.equal(reachedBy(await plan(node, policy), 30080), who, JSON.stringify(policy));
  });

  it("keeps NodePorts that kube-proxy itself has narrowed, where the policy gives no scope", async () => {
    assert.equal(reachedBy(await plan(sceneFacts("k134-nftables-default")), 30080), "peer");
  });

  it("closes what a client reached by picking its source port", async () => {
    const filter = ["-P INPUT DROP", "-A INPUT -p tcp -m tcp --sport 53 -j ACCEPT"];
    const { before, report, closes } = await loaded(nodeFacts({ listeners: [7000], iptables: { filter } }), {});
    assert.deepEqual(
      reachFindings(before).map(({ rule }) => rule),
      ["source-port-bypass"],
    );
    assert.deepEqual([numbers(closes), reachFindings(report)], [[7000], []]);
  });

  it("closes a forwarded range of addresses and ports that are not the node's", async () => {
    const nat = ["-A PREROUTING -d 203.0.0.0/16 -p tcp -m tcp --dport 8000:8100 -j DNAT --to-destination 10.244.0.2"];
    const { closes, remains, rules } = await plan(nodeFacts({ iptables: { nat } }));
    assert.deepEqual([closes.map(({ port, portEnd }) => [port, portEnd]), remains], [[[8000, 8100]], []]);
    assert.match(rules, /^ +203\.0\.0\.0\/16 \. 8000-8100,$/m);
  });

  it("leaves no hole for the socket on which a stock client awaits its answer", async () => {
    const facts = nodeFacts({ listeners: [held("chronyd", { protocol: "udp", port: 45678 })] });
    assert.equal((await plan(facts)).rules, (await plan(nodeFacts())).rules);
  });

  describe("says what it cannot close", () => {
    const udp = (port) => ({ protocol: "udp", port });
    const raw = ["-A PREROUTING -p udp -j NOTRACK"];
    const twins = ["one", "two"].map((name, pid) => ({ port: 7000, holder: { pid, process: name, exe: `/${name}` } }));
    for (const [what, node, allow, reason] of [
      ["a DHCP server", { listeners: [udp(67)] }, [], /DHCP server/],
      ["an untracked port among the clients'", { listeners: [udp(40000)], iptables: { raw } }, [], /told from replies/],
      [
        "a port that shares its socket's address",
        { listeners: twins },
        [{ ports: 7000, owner: { process: "one" } }],
        /policy\.yaml:3/,
      ],
      ["loopback, out of scope", { listeners: [7000] }, [{ ports: 7000, scope: "private" }], /Add loopback/],
    ]) {
      it(what, async () => {
        const { remains, rules } = await plan(nodeFacts(node), { allow });
        assert.equal(remains.length, 1);
        assert.match(remains[0].reason, reason);
        assert.match(rules, new RegExp(`^# Cannot close:\n# +(tcp|udp)/${remains[0].port}`, "m"));
      });
    }

    it("but not a DHCP client, or an untracked port below the clients'", async () => {
      const { closes, remains } = await plan(nodeFacts({ listeners: [udp(53), udp(68)], iptables: { raw } }));
      assert.deepEqual([numbers(closes), remains], [[53, 68], []]);
    });
  });

  describe("finds a wrong table out by walking it", () => {
    const facts = nodeFacts({ listeners: [7000, 7001] });
    const policy = { allow: [{ ports: 7000 }] };
    const editing = (edit) => (input, permitsOf) => {
      const table = tableOf(input, permitsOf);
      const judge = table.chains.at(-1);
      return { ...table, chains: [...table.chains.slice(0, -1), { ...judge, rules: edit(judge.rules) }] };
    };
    const fromPort = (port, verdict) => ({
      comment: "wrong",
      statements: [
        {
          text: "",
          json: { match: { op: "==", left: { payload: { protocol: "tcp", field: "sport" } }, right: port } },
        },
        { text: "", json: { [verdict]: null } },
      ],
    });
    const lacking = (pattern) => editing((rules) => rules.filter(({ comment }) => !pattern.test(comment)));

    it("that takes anything from an approved port, the node itself or its containers", async () => {
      const dropsOnePort = editing((rules) => rules.toSpliced(-2, 0, fromPort(999, "drop")));
      for (const makeTable of [lacking(/policy\.yaml/), lacking(/itself/), lacking(/containers/), dropsOnePort])
        await assert.rejects(plan(facts, policy, makeTable), /would close what must stay open.*tcp\/700/s);
    });

    it("that lets one source port past", async () => {
      const { remains } = await plan(
        facts,
        policy,
        editing((rules) => rules.toSpliced(-1, 0, fromPort(20, "accept"))),
      );
      assert.deepEqual(numbers(remains), [7001]);
    });
  });

  it("refuses whatever it could not see", async () => {
    const facts = sceneFacts("host-ufw");
    for (const name of ["sockets", "owners", "network", "netfilter"])
      for (const status of ["failed", "disabled"])
        await assert.rejects(plan(withStatus(facts, name, status)), CannotProve, `${name} ${status}`);
    const allow = [{ ports: 7000, nodes: { labels: { role: "web" } } }];
    await assert.rejects(plan(nodeFacts({ listeners: [7000] }), { allow }), /may allow tcp\/7000.*--kubeconfig/);
  });

  it("has one rule for a thousand entries that are alike, and gives each port its line", async () => {
    const ports = Array.from({ length: 1000 }, (_, index) => 10000 + 2 * index);
    const { rules } = await plan(nodeFacts({ listeners: ports }), { allow: ports.map((port) => ({ ports: port })) });
    assert.equal(rules.match(/^ +tcp dport /gm).length, 1);
    assert.match(rules, /10000 comment "policy\.yaml:3".*11998 comment "policy\.yaml:1002"/s);
    assert.ok(rules.match(/^#/gm).length < 150);
  });

  describe("on every scene, for random policies", () => {
    for (const [seed, scene] of SCENES.entries()) {
      it(`${scene}: leaves what the audit approved, foresees what it still finds, and is stable`, async () => {
        await assertRandomPoliciesHold(clusterFacts(scene), seed, 2);
      });
    }
  });

  for (const name of STOCK) {
    it(`closes nothing on a stock ${name} node that its audit does not name`, async () => {
      const facts = stockFacts(name);
      const { findings, complete } = audit(facts, await loadPolicy({}));
      if (!complete) return assert.rejects(plan(facts), CannotProve);
      const { closes, remains } = await plan(facts);
      const named = findings.flatMap(({ port, ports = [port] }) => ports);
      const direct = closes.filter(({ paths }) => paths.some(({ indirect }) => !indirect));
      assert.deepEqual([numbers(direct).filter((port) => !named.includes(port)), remains], [[], []]);
    });
  }
});

describe("a firewall's lockouts", () => {
  const sshd = held("sshd", { port: 22, address: "::" });
  const from = (peer, address = PUBLIC) => [{ peer, address, port: 22 }];
  const onlyPrivate = { allow: [{ ports: 22, from: "private" }] };

  it("are the sessions that could not be opened again", async () => {
    const { lockouts } = await plan(nodeFacts({ listeners: [sshd] }), onlyPrivate);
    const locked = [from("203.0.113.7"), from("2001:db8:9::1", LINKS.outside.node[1])];
    const spared = [
      from("10.77.0.2"),
      from("127.0.0.1", "127.0.0.1"),
      from(PUBLIC),
      from("10.244.0.2"),
      from("203.0.113.7", "192.0.2.1"),
    ];
    assert.deepEqual(
      [...locked, ...spared].map((session) => lockouts(session).length),
      [1, 1, 0, 0, 0, 0, 0],
    );
    assert.deepEqual((await plan(nodeFacts({ listeners: [sshd] }))).lockouts(locked.flat()), []);
  });

  it("include one that came by a redirected port, or past port knocking", async () => {
    const nat = ["-A PREROUTING -p tcp -m tcp --dport 2222 -j REDIRECT --to-ports 22"];
    const filter = ["-P INPUT DROP", "-A INPUT -m conntrack --ctstate DNAT -j ACCEPT"];
    const redirected = nodeFacts({ listeners: [sshd], iptables: { nat, filter } });
    const knocking = nodeFacts({ listeners: [sshd], iptables: { filter: ["-P INPUT DROP"] } });
    for (const [facts, policy, count] of [
      [redirected, {}, 1],
      [redirected, { allow: [{ ports: 2222 }] }, 0],
      [knocking, onlyPrivate, 1],
      [knocking, {}, 0],
    ])
      assert.equal((await plan(facts, policy)).lockouts(from("203.0.113.7")).length, count, JSON.stringify(policy));
  });

  it("include one whose WireGuard tunnel closes", async () => {
    const facts = nodeFacts({ listeners: [sshd, { protocol: "udp", port: 51820, holder: { kernel: true } }] });
    const interfaces = facts.network.interfaces.map((link) =>
      link.name === "eth1" ? { ...link, kind: "wireguard" } : link,
    );
    const tunnelled = { ...facts, network: { ...facts.network, interfaces } };
    const session = from("10.77.0.2", PRIVATE);
    assert.match((await plan(tunnelled)).lockouts(session).join(), /through eth1.*udp\/51820/);
    assert.deepEqual((await plan(tunnelled, { allow: [{ ports: 51820, protocol: "udp" }] })).lockouts(session), []);

    const { destination: _, ...route } = facts.network.routes.find(({ destination }) => destination === "10.77.0.0/24");
    const routeBlocks = [{ ...route, prefixLength: 24, networks: "cb0071" }];
    const { lockouts } = await plan({ ...tunnelled, network: { ...tunnelled.network, routeBlocks } });
    assert.deepEqual(
      ["203.0.113.7", "203.0.114.7"].map((peer) => lockouts(from(peer, PRIVATE)).length),
      [1, 0],
    );
  });

  it("are looked for on an SSH server's port, whatever its number", async () => {
    const listeners = [
      22,
      held("sshd", { port: 2222 }),
      held("dropbear", { port: 2200 }),
      held("ssh", { port: 5432 }),
      80,
    ];
    assert.deepEqual([...(await plan(nodeFacts({ listeners }))).sshPorts], [22, 2200, 2222]);
  });

  it("read SSH_CONNECTION, and pass over anything else in it", () => {
    assert.deepEqual(sessionNamedBy("fe80::1%eth0 50000 ::ffff:198.51.100.10 22"), from("fe80::1"));
    assert.deepEqual([undefined, "", "a b c d", "10.0.0.1 1 10.0.0.2"].flatMap(sessionNamedBy), []);
  });
});

describe("a finding's fix", () => {
  it("points to portscope firewall once there are five that it would close", async () => {
    const policy = await loadPolicy({});
    const pointing = (listeners) =>
      audit(nodeFacts({ listeners }), policy).findings.filter(
        ({ fix, steps }) => fix.includes("`portscope firewall`") && steps.at(-1).summary.includes("portscope firewall"),
      ).length;
    assert.deepEqual([pointing([7001, 7002, 7003, 7004]), pointing([7001, 7002, 7003, 7004, 7005])], [0, 5]);
  });
});

describe("containerArrivals", () => {
  const link = (name, zone, kind, master) => ({ name, zone, kind, master });
  const rulesFor = (pattern, ...links) =>
    containerArrivals(links)
      .map((matches) => matches.map(({ text }) => text).join(" "))
      .filter((text) => pattern.test(text));

  it("trusts a prefix only with the engine's kind, and never for an external link", () => {
    const pod = link("veth1234567", "container", "veth");
    const beforeMasks = (...links) => rulesFor(/"veth[*\d]/, ...links).map((text) => text.split(" iifname &")[0]);
    assert.deepEqual(beforeMasks(pod), ['iifname "veth*" meta iifkind "veth"']);
    assert.deepEqual(beforeMasks(pod, link("veth0", "external", "veth")), [
      'iifname "veth*" iifname != "veth0" meta iifkind "veth"',
    ]);
  });

  it("names links one by one where no rule can name an external one with their prefix", () => {
    const links = [link("veth1", "container", "veth"), link('veth"', "external", "veth")];
    assert.deepEqual(rulesFor(/"veth[*\d]/, ...links), ['iifname "veth1"']);
  });

  it("trusts Docker's later networks only where Docker runs, and no bridge that has become external", () => {
    assert.deepEqual(rulesFor(/br-/), []);
    assert.equal(rulesFor(/br-/, link("docker0", "container", "bridge")).length, 1);
    assert.deepEqual(rulesFor(/docker0/, link("docker0", "external", "bridge")), []);
  });
});
