import assert from "node:assert/strict";
import { networkFactsSchema } from "../../../collectors/network/facts.ts";
import { eventually } from "../../support/eventually.ts";
import { onHost, startScanner } from "./support.ts";

const NETWORK = `
ip -batch - <<END
link add eth0 up type veth peer name eth1
link set eth1 up
link add docker0 up type bridge
link add veth1 master docker0 up type veth peer name veth2
link add kube-ipvs0 type bridge
address add 198.51.100.10/24 dev eth0
address add 203.0.113.7/32 dev eth0 label eth0:vip
address add 2001:db8:1::10/64 dev eth0
address add 10.77.0.10/24 dev eth1
address add 172.17.0.1/16 dev docker0
address add 10.96.0.1/32 dev kube-ipvs0
route add default via 198.51.100.1 metric 100
route add default via 2001:db8:1::1
route add blackhole 10.244.9.0/24
END
sysctl -qw net.ipv4.conf.eth0.forwarding=1 net.ipv4.conf.eth1.route_localnet=1 \\
  net.ipv4.conf.all.rp_filter=1 net.ipv4.conf.eth0.rp_filter=2 net.ipv4.conf.eth1.rp_filter=0`;

const POLICY_ROUTING = `
ip route add 10.9.0.0/16 table 1000 nexthop via 198.51.100.1 nexthop via 10.77.0.1
ip route add local 192.0.2.0/24 dev lo table 7
ip rule add priority 10 not from 10.1.0.0/16 to 10.2.0.0/24 fwmark 0x200/0xf00 iif eth1 lookup 1000
ip rule add priority 11 ipproto tcp dport 80-90 prohibit
ip rule add priority 12 lookup main suppress_prefixlength 0
ip rule add priority 13 uidrange 5-6 goto 32766`;

const find = ({ network }, name) => network.interfaces.find((link) => link.name === name);

/** Link-local addresses appear a moment after their links. */
const buildNetwork = (host, more = "") =>
  host.sh(`sysctl -qw net.ipv6.conf.default.addr_gen_mode=1\n${NETWORK}\n${more}`);

describe("the network", () => {
  it(
    "has the addresses, routes and rules that ip lists",
    onHost(async (host) => {
      await buildNetwork(host, POLICY_ROUTING);
      const scan = startScanner(host);
      const ip = async (...args) => JSON.parse(await host.output(["ip", "-j", "-N", ...args]));
      await eventually(async () => {
        const { routes } = (await scan()).network;
        const listed = [
          ...(await ip("-4", "route", "show", "table", "all")),
          ...(await ip("-6", "route", "show", "table", "all")),
        ];
        assert.deepEqual(
          routes.map(({ table, destination, metric, interfaces }) => [
            table,
            destination.replace(/.*\/0$/, "default").replace(/\/(32|128)$/, ""),
            metric,
            interfaces,
          ]),
          listed.map(({ table = 254, dst, metric = 0, dev, nexthops = [{ dev }] }) => [
            Number(table),
            dst,
            metric,
            nexthops.flatMap((hop) => hop.dev ?? []),
          ]),
        );
      });

      const facts = await scan();
      assert.deepEqual(networkFactsSchema.parse(facts.network), facts.network);
      assert.deepEqual(
        facts.network.interfaces.map(({ name, index, master, addresses }) => [name, index, master, addresses]),
        (await ip("address")).map(({ ifname, ifindex, master, addr_info }) => [
          ...[ifname, ifindex, master],
          addr_info.map(({ local, prefixlen }) => ({ address: local, prefixLength: prefixlen })),
        ]),
      );
      const summary = (name) =>
        ["zone", "kind", "up", "forwardsIpv4", "routeLocalnet", "rpFilter"].map((key) => find(facts, name)[key]);
      assert.deepEqual(summary("eth0"), ["external", "veth", true, true, false, 2]);
      assert.deepEqual(summary("eth1").slice(4), [true, 1]);
      assert.deepEqual(summary("kube-ipvs0").slice(0, 3), ["container", "bridge", false]);
      const mark = { value: 0x200, mask: 0xf00 };
      assert.deepEqual(
        facts.network.rules
          .filter(({ priority }) => priority >= 10 && priority < 20)
          .map(({ family, priority, ...rule }) => rule),
        [
          {
            action: "lookup",
            target: 1000,
            invert: true,
            from: "10.1.0.0/16",
            to: "10.2.0.0/24",
            mark,
            inputInterface: "eth1",
          },
          { action: "refuse", protocolNumber: 6, destinationPorts: [80, 90] },
          { action: "lookup", target: 254, suppressPrefixLength: 0 },
          { action: "goto", target: 32766, otherSelector: "uidrange" },
        ],
      );
    }),
  );

  it(
    "is the same with --no-netlink, which is about sockets alone",
    onHost(async (host) => {
      await buildNetwork(host);
      await host.sh(POLICY_ROUTING);
      const [usual, without] = [startScanner(host), startScanner(host, { netlink: false })];
      await eventually(async () => assert.deepEqual((await without()).network, (await usual()).network), 20);
      assert.deepEqual((await without()).troubles, []);
    }),
  );

  it(
    "shows each kind of change in the next scan, and is otherwise the same object",
    onHost(async (host) => {
      await buildNetwork(host);
      const scan = startScanner(host);
      await eventually(async () => assert.deepEqual((await scan()).changed, []));
      const changes = {
        "ip address add 10.77.0.11/24 dev eth1": (facts) => find(facts, "eth1").addresses.length === 2,
        "ip -6 route add fd00:9::/64 dev eth0": ({ network }) =>
          network.routes.some(({ destination }) => destination === "fd00:9::/64"),
        "ip rule add priority 5 prohibit from 10.5.0.0/16": ({ network }) =>
          network.rules.some(({ priority }) => priority === 5),
        "ip -6 rule add priority 6 prohibit from fd05::/16": ({ network }) =>
          network.rules.some(({ priority }) => priority === 6),
        "sysctl -w net.ipv4.conf.eth0.route_localnet=1": (facts) => find(facts, "eth0").routeLocalnet,
        "sysctl -w net.ipv4.conf.all.route_localnet=1": (facts) => find(facts, "veth1").routeLocalnet,
        "sysctl -w net.ipv4.conf.eth0.forwarding=0": (facts) => !find(facts, "eth0").forwardsIpv4,
        "sysctl -w net.ipv4.conf.all.rp_filter=2": (facts) => find(facts, "eth1").rpFilter === 2,
        "sysctl -w net.ipv6.conf.all.forwarding=1": (facts) => find(facts, "eth0").forwardsIpv6,
        "ip link set eth1 master docker0": (facts) => find(facts, "docker0").zone === "external",
        // More announcements than the socket has room for.
        "for n in {0..2999}; do echo address add 10.97.$((n / 256)).$((n % 256))/32 dev kube-ipvs0; done | ip -batch -":
          (facts) => find(facts, "kube-ipvs0").addresses.length === 3001,
        "ip link delete eth0": (facts) => find(facts, "eth0") === undefined,
      };
      for (const [command, shows] of Object.entries(changes)) {
        assert.equal(shows(await scan()), false, `before ${command}`);
        await host.sh(command);
        assert.equal(shows(await scan()), true, command);
      }
    }),
  );
});
