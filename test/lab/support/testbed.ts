import { LINKS } from "../../support/links.ts";
import { output } from "../../support/processes.ts";
import { createHost } from "./host.ts";

export { LINKS };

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

/** Sends each probe from the host that its `from` names (`local` is the node), and sets whether it was `reachable`. */
export async function send(testbed, probes, seconds = 1.5) {
  const senders = [...new Set(probes.map(({ from }) => from))];
  const answers = await Promise.all(
    senders.map((sender) =>
      testbed[sender === "local" ? "node" : sender].probe(
        probes.filter(({ from }) => from === sender),
        seconds,
      ),
    ),
  );
  return probes.map((probe) => ({ ...probe, reachable: answers[senders.indexOf(probe.from)].shift() }));
}
