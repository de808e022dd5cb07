import assert from "node:assert/strict";
import { expose } from "../../../agent/exposure/expose.ts";
import { fromOutside, nodeFacts, portsOf } from "../../support/node-facts.ts";
import { sceneFacts } from "../../support/scenes.ts";

const verdictsUnder = (filter, listeners = [22]) =>
  portsOf({ listeners, iptables: { filter } }).map((port) => fromOutside(port));
const nat = (...rules) => ({ nat: rules.map((rule) => `-A PREROUTING -p tcp ${rule}`) });
const spans = (ports) => ports.map(({ port, portEnd, kind }) => `${kind} ${port}${portEnd ? `-${portEnd}` : ""}`);
const withNetwork = (change) => {
  const network = structuredClone(nodeFacts().network);
  change(
    network,
    network.interfaces.find(({ name }) => name === "eth0"),
  );
  return network;
};
const localRoute = (destination, device) => ({
  family: 4,
  table: 255,
  type: "local",
  destination,
  metric: 0,
  interfaces: [device],
});

describe("sources", () => {
  it("are listed as allowed, or as all less some, whichever is shorter", () => {
    assert.deepEqual(
      verdictsUnder(["-P INPUT DROP", "-A INPUT -s 10.77.0.0/24 -j ACCEPT", "-A INPUT -s 192.168.0.0/16 -j ACCEPT"]),
      [{ verdict: "restricted", sources: ["10.77.0.0/24", "192.168.0.0/16"] }],
    );
    assert.deepEqual(verdictsUnder(["-A INPUT -s 203.0.113.7/32 -j DROP"]), [
      { verdict: "restricted", sources: ["0.0.0.0/0"], except: ["203.0.113.7/32"] },
    ]);
    assert.deepEqual(verdictsUnder(["-A INPUT -s 10.1.0.0/16 -j DROP", "-A INPUT ! -s 10.0.0.0/8 -j DROP"]), [
      { verdict: "restricted", sources: ["10.0.0.0/8"], except: ["10.1.0.0/16"] },
    ]);
  });

  it("are not narrowed by anti-spoofing rules", () => {
    const spoofed = ["127.0.0.0/8", "198.51.100.10/32", "10.244.0.0/24", "224.0.0.0/3", "0.0.0.0/8", "169.254.0.0/16"];
    assert.deepEqual(verdictsUnder(spoofed.map((source) => `-A INPUT -s ${source} -i eth0 -j DROP`)), [
      { verdict: "open" },
    ]);
  });

  it("make a port on a public address private", () => {
    const exposure = (source) =>
      portsOf({ listeners: [22], iptables: { filter: [`-A INPUT ! -s ${source} -j DROP`] } })[0].exposure;
    assert.deepEqual([exposure("10.0.0.0/8"), exposure("203.0.113.0/24")], ["private", "public"]);
  });

  it("stay exact under a block list of thousands", () => {
    const banned = Array.from({ length: 5000 }, (_, index) => `203.${index >> 6}.${(index & 63) * 4}.9/32`);
    const [{ sources, except }] = verdictsUnder(banned.map((source) => `-A INPUT -s ${source} -j DROP`));
    assert.deepEqual([sources, except], [["0.0.0.0/0"], banned]);
  });
});

describe("what is not understood", () => {
  const MAC = "-m mac --mac-source 02:00:00:00:00:01";

  it("makes unknown only the verdicts that depend on it, and is named", () => {
    assert.deepEqual(verdictsUnder([`-A INPUT -p tcp ${MAC} -m tcp --dport 22 -j DROP`], [22, 80]), [
      { verdict: "unknown", reason: `It depends on the match ${MAC}.` },
      { verdict: "open" },
    ]);
  });

  it("leaves the verdict standing where both branches agree", () => {
    assert.deepEqual(verdictsUnder([`-A INPUT ${MAC} -j ACCEPT`]), [{ verdict: "open" }]);
    assert.deepEqual(verdictsUnder(["-P INPUT DROP", `-A INPUT ${MAC} -j REJECT`]), [{ verdict: "blocked" }]);
  });

  it("is the port of a bridge, only for a rule that names one of its ports", () => {
    const network = withNetwork(({ interfaces }, eth0) => {
      eth0.kind = "bridge";
      interfaces.push({ ...eth0, name: "nic0", kind: undefined, master: "eth0", addresses: [] });
    });
    const dropping = (name) =>
      portsOf({
        network,
        listeners: [22],
        iptables: { filter: [`-A INPUT -m physdev --physdev-in ${name} -j DROP`] },
      })[0];
    assert.deepEqual(
      ["nic+", "tap0"].map((name) => fromOutside(dropping(name)).verdict),
      ["unknown", "open"],
    );
  });

  it("does not multiply", () => {
    const rules = Array.from(
      { length: 200 },
      (_, index) => `-A INPUT -m length --length ${index} -j MARK --set-xmark 0x1/0x1`,
    );
    assert.deepEqual(verdictsUnder(rules), [{ verdict: "open" }]);
  });

  it("covers a target too, which may forward a port", () => {
    assert.equal(verdictsUnder(["-A INPUT -j NFQUEUE --queue-num 1"])[0].reason, "It depends on the NFQUEUE target.");
    const [port] = portsOf({
      iptables: { mangle: ["-A PREROUTING -p tcp -m tcp --dport 80 -j TPROXY --on-port 3129"] },
    });
    assert.deepEqual([port.kind, port.port, fromOutside(port).verdict], ["forward", 80, "unknown"]);
  });

  it("is the order of two back ends' NAT, only where they disagree", () => {
    const forward = "-m tcp --dport 80 -j DNAT --to-destination 10.244.0.2:8080";
    const against = (rule) => fromOutside(portsOf({ iptables: nat(forward), legacy: nat(rule) })[0]).verdict;
    assert.equal(against("-m tcp --dport 80 -j REDIRECT --to-ports 9"), "unknown");
    assert.equal(against(forward), "open");
    assert.equal(against("-m tcp --dport 81 -j REDIRECT --to-ports 9"), "open");
  });

  it("is that order too for a port that one marks and the other forwards by its mark, and for no other", () => {
    const marks = nat("-j MARK --set-xmark 0x1/0x1");
    const forwards = nat("-m tcp --dport 80 -m mark --mark 0x1 -j DNAT --to-destination 10.244.0.2:8080");
    for (const [iptables, legacy] of [
      [marks, forwards],
      [forwards, marks],
    ]) {
      assert.deepEqual(
        portsOf({ listeners: [22], iptables, legacy }).map((port) => [port.port, fromOutside(port)]),
        [
          [22, { verdict: "open" }],
          [80, { verdict: "unknown", reason: "It depends on the order of prerouting chains that share a priority." }],
        ],
      );
    }
  });

  it("leaves a bypass in sight where two back ends share marks that its packets never get", () => {
    const [port] = portsOf({
      iptables: {
        ...nat("-m tcp --dport 80 -j DNAT --to-destination 10.244.0.2:8080"),
        filter: ["-P INPUT DROP", "-A INPUT -m mark --mark 0x1 -j ACCEPT"],
      },
      legacy: { filter: ["-A INPUT -i tun0 -j MARK --set-xmark 0x1/0x1", "-A INPUT -p tcp -m tcp --dport 80 -j DROP"] },
    });
    assert.ok(port.insight.pastFirewall.includes("198.51.100.10"));
  });

  it("is everything, when the cases multiply without end", () => {
    const toss = (bit) =>
      `-A INPUT -m statistic --mode random --probability 0.5 -j MARK --set-xmark 0x${(2 ** bit).toString(16)}/0x0`;
    const [{ verdict, reason }] = verdictsUnder(Array.from({ length: 32 }, (_, bit) => toss(bit)));
    assert.deepEqual(
      [verdict, reason],
      [
        "unknown",
        "It cannot be told, because the rules have too many cases to follow, most of them in chain INPUT of table ip filter.",
      ],
    );
  });

  it("is every verdict, when rules or addresses were not read", () => {
    for (const [part, reason] of [
      ["netfilter", /rules were not read/],
      ["network", /addresses and routes were not read/],
    ]) {
      const [port] = portsOf({ listeners: [22], [part]: undefined });
      assert.deepEqual([...new Set(port.reach.map(({ verdict }) => verdict))], ["unknown"]);
      assert.match(port.reach[0].reason, reason);
      assert.equal(port.exposure, "public");
    }
  });
});

describe("forwards", () => {
  it("keep a range whole, unless its ports fare differently", () => {
    const range = nat("-m tcp --dport 9000:9010 -j DNAT --to-destination 10.244.0.2");
    const filter = (target) => ({ ...range, filter: [`-A FORWARD -p tcp -m tcp --dport 9005 -j ${target}`] });
    assert.deepEqual(spans(portsOf({ iptables: filter("ACCEPT") })), ["forward 9000-9010"]);
    assert.deepEqual(spans(portsOf({ iptables: filter("DROP") })), [
      "forward 9000-9004",
      "forward 9005",
      "forward 9006-9010",
    ]);
  });

  it("need a socket when they redirect, and take its owner", () => {
    const iptables = nat("-m tcp --dport 80 -j REDIRECT --to-ports 8080");
    assert.equal(portsOf({ iptables })[0].exposure, "none");
    const [forward] = portsOf({ iptables, listeners: [8080] });
    assert.deepEqual([forward.kind, forward.exposure, forward.owner.process], ["forward", "public", "server"]);
  });

  it("list an address that is not local once for each external interface, if a rule names it", () => {
    const foreign = (rule) =>
      portsOf({ iptables: nat(`${rule} -m tcp --dport 80 -j DNAT --to-destination 10.244.0.2`) })[0].reach.filter(
        ({ local }) => local === false,
      );
    assert.deepEqual(
      foreign("-d 192.0.2.50/32").map(({ address, interface: device, verdict }) => `${address} ${device} ${verdict}`),
      ["192.0.2.50 eth0 open", "192.0.2.50 eth1 open"],
    );
    assert.deepEqual(foreign("-i eth0"), []);
  });

  it("list every address of a named network, unless ports multiply them", () => {
    const named = (match, filter = []) => {
      const iptables = { ...nat(`-d 192.0.2.0/24 ${match} -j DNAT --to-destination 10.244.0.2`), filter };
      const [first] = portsOf({ iptables });
      return first.reach.filter(({ local, interface: device }) => local === false && device === "eth0").length;
    };
    const many = `-m multiport --dports ${Array.from({ length: 500 }, (_, index) => 1000 + 2 * index)}`;
    assert.equal(named("-m tcp --dport 80"), 256);
    assert.equal(named(many), 1);
    assert.equal(named("", [`-A FORWARD -s 10.0.0.0/8 -p tcp ${many} -j DROP`]), 1);
  });

  it("follow routing rules", () => {
    const network = withNetwork(({ rules, routes }) => {
      rules.push({ family: 4, priority: 100, action: "lookup", target: 7, from: "203.0.113.0/24" });
      routes.push({ family: 4, table: 7, type: "blackhole", destination: "0.0.0.0/0", metric: 0, interfaces: [] });
    });
    const [port] = portsOf({ network, iptables: nat("-m tcp --dport 80 -j DNAT --to-destination 10.244.0.2") });
    assert.deepEqual(fromOutside(port), { verdict: "restricted", sources: ["0.0.0.0/0"], except: ["203.0.113.0/24"] });
  });

  it("name Docker's containers, by where a rule sends packets or by what the proxy holds", () => {
    const facts = sceneFacts("host-docker-ufw");
    const published = [{ protocol: "tcp", port: 8080, address: "0.0.0.0" }];
    facts.owners.dockerContainers = [{ name: "web", addresses: ["10.244.0.2"], published }];
    const docker = (given) =>
      expose(given)
        .ports.filter(({ kind }) => kind === "docker")
        .map(({ port, owner }) => `${port} ${owner.container}`);
    assert.deepEqual(docker(facts), ["8080 web", "8081 web", "8082 web", "8053 web"]);
    assert.deepEqual(docker({ ...facts, netfilter: nodeFacts().netfilter }), ["8080 web"]);
  });
});

describe("sockets", () => {
  const program = (name, pid) => ({ pid, startTime: pid, process: name, exe: `/usr/bin/${name}` });

  it("of one daemon's workers are one entry, owned by the oldest", () => {
    const ports = portsOf({
      listeners: [
        { port: 80, holder: program("web", 9) },
        { port: 80, address: "::", holder: program("web", 5) },
      ],
    });
    assert.deepEqual(
      ports.map(({ binds, owner }) => [binds, owner.pid]),
      [[["0.0.0.0", "::"], 5]],
    );
  });

  it("bound to an address take it from another's wildcard", () => {
    const listeners = [
      { port: 53, holder: program("any", 1) },
      { port: 53, address: "198.51.100.10", holder: program("named", 2) },
    ];
    assert.deepEqual(
      portsOf({ listeners }).map((port) => `${port.owner.process} ${fromOutside(port).verdict}`),
      ["any blocked", "named open"],
    );
  });

  it("are ephemeral only if UDP, in the range, and a process's", () => {
    const listeners = [
      { port: 40000 },
      { protocol: "udp", port: 53 },
      { protocol: "udp", port: 40000 },
      { protocol: "udp", port: 40001, holder: { kernel: true } },
    ];
    assert.deepEqual(
      portsOf({ listeners }).map(({ ephemeral }) => ephemeral),
      [undefined, undefined, true, undefined],
    );
  });

  it("face the network on a virtual address that sits on lo", () => {
    const network = withNetwork(({ interfaces, routes }) => {
      interfaces.find(({ name }) => name === "lo").addresses.push({ address: "192.0.2.7", prefixLength: 32 });
      routes.push(localRoute("192.0.2.7/32", "lo"));
    });
    const [port] = portsOf({ network, listeners: [{ port: 80, address: "192.0.2.7" }] });
    assert.deepEqual([port.exposure, fromOutside(port, "192.0.2.7").verdict], ["public", "open"]);
  });

  it("face the network on a multicast or broadcast address", () => {
    for (const address of ["224.0.0.251", "198.51.100.255"]) {
      const [port] = portsOf({ listeners: [{ protocol: "udp", port: 5353, address }] });
      assert.equal(fromOutside(port, address).verdict, "open");
    }
  });

  it("face the network through an interface that has no address of its own", () => {
    const network = withNetwork(({ interfaces, routes }, eth0) => {
      eth0.addresses = [];
      interfaces.find(({ name }) => name === "lo").addresses.push({ address: "192.0.2.7", prefixLength: 32 });
      routes.push(localRoute("192.0.2.7/32", "lo"));
    });
    assert.equal(fromOutside(portsOf({ network, listeners: [80] })[0], "192.0.2.7").verdict, "open");
  });
});
