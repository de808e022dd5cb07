// What a node does every day, and no firewall may break.
import assert from "node:assert/strict";
import { eventually } from "../../support/eventually.ts";
import { PYTHON } from "../support/host.ts";
import { LINKS } from "../support/testbed.ts";

export const GROUP = "239.255.255.250";
const python = (script, ...args) => [PYTHON, "-BSu", "-c", `import socket, sys\n${script}`, ...args.map(String)];

const ANSWER = `
open("/proc/self/comm", "w").write("responder")
s = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
s.bind(("", int(sys.argv[1])))
for own in sys.argv[2:]:
    s.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, socket.inet_aton("${GROUP}") + socket.inet_aton(own))
print("ready")
while True: s.sendto(*s.recvfrom(99))`;
const ASK = `
own, port, address, to, seconds = sys.argv[1:]
s = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
s.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
s.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton(own))
s.settimeout(float(seconds))
s.bind((own, int(port)))
s.sendto(b"?", (address, int(to)))
s.recv(9)`;

/** Answers UDP on `port`, and in the group on the links of these addresses. */
export async function startResponder(host, port, ...addresses) {
  const running = host.start(python(ANSWER, port, ...addresses), { keepInputOpen: true });
  await eventually(() => assert.match(running.stdout, /ready/, running.stderr), 30);
  return running;
}

/** Whether anyone answers, from whichever address. */
export async function isAnswered(host, own, address, port, { sourcePort = 0, seconds = 10 } = {}) {
  return (await host.run(python(ASK, own, sourcePort, address, port, seconds))).code === 0;
}

const [OWN, NEIGHBOUR] = [LINKS.peer.node[0], LINKS.peer.own[0]];
const FLOATING = "10.77.0.80";
const TUNNEL = ["192.168.77.1", "192.168.77.2"];

/** The entries that the tunnel and the standby need. */
export const ORDINARY_ENTRIES = [
  { ports: 14789, protocol: "udp", from: "10.77.0.0/24" },
  { ports: 17443, scope: FLOATING },
  { ports: 17444, scope: ["loopback", "interface:vpn0"] },
];

/** Gives a function that tells which kinds of traffic work. Between its calls, the floating address is elsewhere. */
export async function startOrdinaryTraffic({ node, peer }) {
  for (const [side, host] of [node, peer].entries())
    await host.sh(`ip link add vpn0 up type vxlan id 7 dstport 14789 remote ${[NEIGHBOUR, OWN][side]}
      ip address add ${TUNNEL[side]}/24 dev vpn0`);
  await node.sh(`sysctl -qw net.ipv4.ip_nonlocal_bind=1
    nft 'table inet resolver {
      chain in { type filter hook prerouting priority raw; ip saddr ${NEIGHBOUR} udp sport 53 udp dport 15300 notrack; }
      chain out { type filter hook output priority raw; udp sport 15300 notrack; }
    }'`);
  await node.listen([{ protocol: "tcp", address: FLOATING, port: 17443 }], "standby");
  await node.listen([{ protocol: "tcp", address: TUNNEL[0], port: 17444 }], "tunnelled");
  await peer.listen([{ protocol: "tcp", address: "::", port: 80 }]);
  await Promise.all([startResponder(peer, 53), startResponder(peer, 1900, NEIGHBOUR)]);
  const connects = async (host, address, port, seconds) =>
    (await host.probe([{ protocol: "tcp", address, port }], seconds))[0];

  return async (seconds) => {
    await node.sh(`ip address add ${FLOATING}/32 dev eth1`);
    const kinds = {
      reply: connects(node, NEIGHBOUR, 80, seconds),
      dns: isAnswered(node, OWN, NEIGHBOUR, 53, { seconds }),
      untrackedDns: isAnswered(node, OWN, NEIGHBOUR, 53, { sourcePort: 15300, seconds }),
      multicast: isAnswered(node, OWN, GROUP, 1900, { seconds }),
      broadcast: isAnswered(node, OWN, "10.77.0.255", 1900, { seconds }),
      tunnel: connects(peer, TUNNEL[0], 17444, seconds),
      failover: connects(peer, FLOATING, 17443, seconds),
    };
    const results = await Promise.all(Object.values(kinds));
    await node.sh(`ip address delete ${FLOATING}/32 dev eth1`);
    return Object.keys(kinds).filter((_, index) => results[index]);
  };
}
