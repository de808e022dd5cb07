import { output } from "../../support/processes.ts";
import { createHost } from "./host.ts";

/** For each neighbour: the node's interface towards it, and the IPv4 and IPv6 address of each end. */
export const LINKS = {
  outside: { device: "eth0", node: ["198.51.100.10", "2001:db8:1::10"], own: ["198.51.100.1", "2001:db8:1::1"] },
  peer: { device: "eth1", node: ["10.77.0.10", "fd00:77::10"], own: ["10.77.0.2", "fd00:77::2"] },
  pod: { device: "cni0", node: ["10.244.0.1", "fd00:244::1"], own: ["10.244.0.2", "fd00:244::2"] },
};

let linksMade = 0;

/** Joins two hosts, each given as `{ host, device, addresses }`, by a /24 and a /64. */
export async function connect(...ends) {
  linksMade++;
  const serial = linksMade
    .toString(16)
    .padStart(4, "0")
    .replace(/(..)(..)/, "$1:$2");
  const macs = [`02:00:00:${serial}:01`, `02:00:00:${serial}:02`];
  const [near, far] = ends.map(({ host, device }, side) => `name ${device} address ${macs[side]} netns ${host.pid}`);
  // Run from our own pid namespace, which knows both hosts' pids.
  await output([
    "nsenter",
    `--target=${ends[0].host.pid}`,
    "--net",
    "ip",
    ...`link add ${near} type veth peer ${far}`.split(" "),
  ]);
  for (const [side, { host, device, addresses }] of ends.entries()) {
    const commands = [
      ...addresses.map((address) => `address add ${address}/${address.includes(":") ? 64 : 24} dev ${device}`),
      `link set ${device} up`,
      // Fixed neighbours, so that no firewall under test can break discovery.
      ...ends[1 - side].addresses.map((address) => `neighbour add ${address} lladdr ${macs[1 - side]} dev ${device}`),
    ];
    await host.sh("ip -batch -", commands.join("\n"));
  }
}

/** A forwarding node with three neighbours. Its default route leads to `outside`; `pod` answers on port 8080. */
export async function createTestbed() {
  const [node, outside, peer, pod] = await Promise.all([createHost(), createHost(), createHost(), createHost()]);
  const neighbours = { outside, peer, pod };
  const defaultRoutes = (gateways) => gateways.map((gateway) => `ip route add default via ${gateway}`).join("\n");
  await Promise.all(
    Object.entries(LINKS).map(async ([name, link]) => {
      const host = neighbours[name];
      await connect(
        { host: node, device: link.device, addresses: link.node },
        { host, device: "eth0", addresses: link.own },
      );
      await host.sh(defaultRoutes(link.node));
    }),
  );
  await node.sh(`${defaultRoutes(LINKS.outside.own)}\nsysctl -qw net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1`);
  // Makes `outside` a neighbour that sends packets for 127.0.0.1 to the node.
  await outside.sh("ip address del 127.0.0.1/8 dev lo; sysctl -qw net.ipv4.conf.all.route_localnet=1");
  await pod.listen(["tcp", "udp"].map((protocol) => ({ protocol, address: "::", port: 8080 })));
  return { node, ...neighbours, close: () => Promise.all([node, outside, peer, pod].map((host) => host.close())) };
}
