// Rule sets that a first reading of the manuals gets wrong, each held against real packets.
import assert from "node:assert/strict";
import { nft } from "./rig.ts";
import { useRig } from "./suite.ts";

const DROP_8001 = "chain c { type filter hook input priority 0; tcp dport 8001 drop; }";
const natTo = (table, priority, port) =>
  nft(
    `table inet ${table} { chain c { type nat hook prerouting priority ${priority}; tcp dport 8001 redirect to :${port}; }; }`,
  );

const SETTLED = {
  "--restore-mark leaves the mark of an untracked packet alone":
    "iptables-nft -t raw -A PREROUTING -p udp --dport 8001:8002 -j MARK --set-mark 1; iptables-nft -t raw -A PREROUTING -p udp --dport 8001 -j NOTRACK; iptables-nft -t mangle -A PREROUTING -j CONNMARK --restore-mark; iptables-nft -A INPUT -m mark --mark 1 -j DROP",
  "a redirect that keeps the port needs a socket on each port": "iptables-nft -t nat -A PREROUTING -p udp -j REDIRECT",
  "a foreign address whose port is changed is still forwarded":
    "iptables-nft -t nat -A PREROUTING -d 192.0.2.50 -p tcp -j DNAT --to :8002",
  "loopback may be translated to another of the node's addresses":
    "iptables-nft -t nat -A OUTPUT -p udp --dport 8001:8005 -j DNAT --to 10.77.0.10; ip6tables-nft -t nat -A OUTPUT -p udp --dport 8001:8005 -j DNAT --to fd00:77::10",
  "a local IPv6 address is unicast too":
    "ip6tables-legacy -t raw -A PREROUTING -p tcp -m addrtype --dst-type UNICAST -j DROP",
  "iptables-nft-save drops a native set from a rule":
    "iptables-nft -A INPUT -m comment --comment ours; nft add rule ip filter INPUT tcp dport '{ 8001, 8003 }' drop",
  "iptables-nft-save misreads a native comparison":
    "iptables-nft -A INPUT -m comment --comment ours; nft add rule ip filter INPUT ip saddr '>' 200.0.0.1 tcp dport 8001 drop",
  "iptables-nft-save leaves a native chain out": `iptables-nft -A INPUT -p tcp -m multiport --dports 8002,8003 -j DROP\n${nft(`table ip filter { ${DROP_8001}; }`)}`,
  "iptables-nft-save prints a dormant table as if it were live":
    "iptables-nft -A INPUT -p tcp --dport 8001 -j DROP; nft add table ip filter '{ flags dormant; }'",
  "a native table may be named nat": nft(
    "table ip nat { chain pre { type nat hook prerouting priority -100; tcp dport 8007 dnat to 10.244.0.2; }; }",
  ),
  "a NAT chain's priority only orders it among NAT chains": `${natTo("a", 50, 8002)}\n${natTo("b", -150, 8007)}\n${nft("table inet f { chain c { type filter hook prerouting priority -120; tcp dport 8007 drop; }; }")}`,
  "an ingress chain sees only its own devices": nft(
    "table netdev t { chain c { type filter hook ingress devices = { eth1, lo } priority 0; tcp dport 8001 drop; }; }",
  ),
  "a catch-all element comes last": nft(
    "table inet t { chain c { type filter hook input priority 0; tcp sport 8000-8010 accept; tcp dport vmap { * : drop, 8002 : accept }; }; }",
  ),
  "NETMAP keeps the host's bits":
    "iptables-nft -t nat -A PREROUTING -d 198.51.100.10 -p tcp --dport 8007 -j NETMAP --to 10.77.0.0/24; iptables-nft -t nat -A PREROUTING -d 198.51.100.10 -p tcp --dport 8005 -j NETMAP --to 10.77.0.0/24",
  "a mark can choose another routing table": `ip rule add fwmark 0x40 blackhole\niptables-nft -t mangle -A PREROUTING -s 203.0.113.5 -j MARK --set-mark 0x40\niptables-nft -t nat -A PREROUTING -p tcp --dport 8007 -j DNAT --to 10.244.0.2`,
};

const masqueradeToSelf = (options) =>
  `ip6tables-nft -t nat -A POSTROUTING -p tcp -j MASQUERADE ${options}; ip6tables-nft -A INPUT -p tcp --dport 8001 -m conntrack --ctstate SNAT -j DROP`;

const UNSETTLED = {
  "source NAT that changes nothing is no translation": masqueradeToSelf(""),
  "source NAT that changes only the port is one": masqueradeToSelf("--random-fully"),
  "a NAT chain sees nothing while conntrack is off": nft(
    "table inet t { chain c { type nat hook output priority -100; policy drop; }; }",
  ),
  "no listing shows which back end's NAT runs first": `${natTo("a", -100, 8002)}\niptables-legacy -t nat -A PREROUTING -p tcp --dport 8001 -j REDIRECT --to-ports 8007`,
};

const MATCHES_ON_SOCKET = {
  wildcard: nft("table inet t { chain c { type filter hook prerouting priority 0; socket wildcard 1 drop; }; }"),
  transparent:
    "iptables-nft -t mangle -A PREROUTING -m socket --transparent -j RETURN; iptables-nft -t mangle -A PREROUTING -p tcp --dport 8002 -j DROP",
};

describe("rule sets that are easy to misread", () => {
  const rig = useRig();

  for (const [name, script] of Object.entries(MATCHES_ON_SOCKET)) {
    it(`a match on a ${name} socket finds the listener, though the same client connected before`, async () => {
      const open = await rig.compare("true", { sourcePort: 40000 });
      const closed = await rig.compare(script, { sourcePort: 40000 });
      assert.deepEqual([open.wrong, closed.wrong], [[], []]);
      assert.ok(closed.answered < open.answered, "the rule closed nothing");
    });
  }

  for (const [cases, hasUnknown] of [
    [UNSETTLED, true],
    [SETTLED, false],
  ]) {
    for (const [name, script] of Object.entries(cases)) rig.itAgrees(name, script, { hasUnknown });
  }
});
