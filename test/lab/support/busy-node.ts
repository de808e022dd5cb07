// Builders of large nodes, on the testbed's node. Each gives back a function that makes one everyday change.
import assert from "node:assert/strict";
import { eventually } from "../../support/eventually.ts";
import { output } from "../../support/processes.ts";
import { range } from "../../support/values.ts";
import { PYTHON } from "./host.ts";

const dotted = (value) => [24, 16, 8, 0].map((shift) => (value >>> shift) & 255).join(".");

/** Public addresses in 16.0.0.0 to 79.255.255.255. An odd multiplier scatters them, and gives none twice. */
export const scatteredAddress = (index) => dotted(2 ** 28 + (Math.imul(index + 1, 0x2545f491) & (2 ** 30 - 1)));
const scatteredNetwork = (index) => `${dotted(2 ** 28 + (Math.imul(index + 1, 0x9e3779b1) & (2 ** 22 - 1)) * 256)}/24`;

const listenOn = (node, count) =>
  node.listen(range(count).map((n) => ({ protocol: "tcp", address: "::", port: 8000 + n })));

export const chainName = (kind, ...numbers) => `KUBE-${kind}-${numbers.join("X").padStart(16, "A")}`;

export function endpointRules(service, endpoint, pod) {
  const start = `-A ${chainName("SEP", service, endpoint)}`;
  return [`${start} -s ${pod}/32 -j KUBE-MARK-MASQ`, `${start} -p tcp -m tcp -j DNAT --to-destination ${pod}:8080`];
}

function serviceRules(service, isNodePort, endpoints) {
  const [own, external] = [chainName("SVC", service), chainName("EXT", service)];
  const comment = (suffix = "") => `-m comment --comment "shop-${service % 40}/web-${service}:http${suffix}"`;
  const clusterIp = `-d ${dotted(0x0a600001 + service)}/32 -p tcp ${comment(" cluster IP")} -m tcp --dport 80`;
  const chains = [own, ...range(endpoints).map((endpoint) => chainName("SEP", service, endpoint))];
  const rules = [
    `-A KUBE-SERVICES ${clusterIp} -j ${own}`,
    `-A ${own} ! -s 10.244.0.0/16 ${clusterIp} -j KUBE-MARK-MASQ`,
  ];
  for (const endpoint of range(endpoints)) {
    const chance =
      endpoint === endpoints - 1 ? "" : `-m statistic --mode random --probability ${1 / (endpoints - endpoint)} `;
    const pod = dotted(0x0af40100 + ((service * endpoints + endpoint) % 65_000));
    rules.push(
      `-A ${own} ${chance}-j ${chainName("SEP", service, endpoint)}`,
      ...endpointRules(service, endpoint, pod),
    );
  }
  if (isNodePort) {
    chains.push(external);
    rules.push(`-A KUBE-NODEPORTS -p tcp ${comment()} -m tcp --dport ${30_000 + service} -j ${external}`);
    rules.push(`-A ${external} -j KUBE-MARK-MASQ`, `-A ${external} -j ${own}`);
  }
  return { chains, rules };
}

/** What iptables-restore takes for these chains of the nat table. With --noflush it replaces them alone. */
export const natFile = (chains, rules) =>
  ["*nat", ...chains.map((name) => `:${name} -`), ...rules, "COMMIT\n"].join("\n");

/** kube-proxy's rules in iptables mode. The first `nodePorts` Services have one. The change moves the last's endpoint. */
export async function buildServices(node, count, { nodePorts = 10, endpoints = 5 } = {}) {
  const services = range(count).map((service) => serviceRules(service, service < nodePorts, endpoints));
  const chains = ["KUBE-SERVICES", "KUBE-NODEPORTS", "KUBE-MARK-MASQ", "KUBE-POSTROUTING"];
  const frame = [
    "-A PREROUTING -j KUBE-SERVICES",
    "-A OUTPUT -j KUBE-SERVICES",
    "-A POSTROUTING -j KUBE-POSTROUTING",
    "-A KUBE-SERVICES -m addrtype --dst-type LOCAL -j KUBE-NODEPORTS",
    "-A KUBE-MARK-MASQ -j MARK --or-mark 0x4000",
    "-A KUBE-POSTROUTING -m mark ! --mark 0x4000/0x4000 -j RETURN",
    "-A KUBE-POSTROUTING -j MARK --xor-mark 0x4000",
    "-A KUBE-POSTROUTING -j MASQUERADE --random-fully",
  ];
  await node.sh("ip route add 10.244.0.0/16 via 10.244.0.2; sysctl -qw net.ipv4.conf.all.route_localnet=1");
  const file = natFile(
    [...chains, ...services.flatMap((one) => one.chains)],
    [...services.flatMap((one) => one.rules), ...frame],
  );
  await node.sh("iptables-nft-restore", file);
  await listenOn(node, 5);
  return (step) =>
    node.sh(
      "iptables-nft-restore --noflush",
      natFile([chainName("SEP", count - 1, 0)], endpointRules(count - 1, 0, `10.244.255.${1 + (step % 250)}`)),
    );
}

/** As the AWS VPC CNI lays a node out: interfaces in one subnet, each with a table and 29 pods. The change adds a rule. */
export async function buildVpc({ node, peer, pod }, interfaces) {
  const commands = range(interfaces).flatMap((card) => {
    const [device, table] = [`ens${card + 6}`, card + 2];
    const pods = range(29).flatMap((slot) => {
      const [address, veth] = [
        `10.80.${card}.${16 + 8 * slot}`,
        `eni${(card * 32 + slot).toString(16).padStart(11, "0")}`,
      ];
      return [
        `link add ${veth} up type veth peer name pod${card}-${slot} netns /proc/${pod.pid}/ns/net`,
        `route add ${address} dev ${veth}`,
        `rule add pref 512 to ${address} lookup main`,
        ...(card === 0 ? [] : [`rule add pref 1536 from ${address} lookup ${table}`]),
      ];
    });
    return [
      `link add ${device} up type veth peer name card${card} netns /proc/${peer.pid}/ns/net`,
      `address add 10.80.${card}.10/19 dev ${device}`,
      `route add table ${table} 10.80.0.1 dev ${device}`,
      `route add table ${table} default via 10.80.0.1 dev ${device}`,
      ...pods,
    ];
  });
  // Our own /proc knows the other hosts' pids.
  await output(["nsenter", `--target=${node.pid}`, "--net", "ip", "-batch", "-"], { input: commands.join("\n") });
  await peer.sh(
    "ip -batch -",
    range(interfaces)
      .map((card) => `link set card${card} up`)
      .join("\n"),
  );
  await buildServices(node, 20, { nodePorts: 20, endpoints: 2 });
  return (step) => node.sh(`ip rule add pref 512 to 10.80.31.${step + 1} lookup main`);
}

/** A block list in the ipset `banned`, before 20 listeners. The change bans one more address. */
export async function buildIpset(node, size) {
  const entries = range(size).map((index) => `add banned ${scatteredAddress(index)} timeout 9000\n`);
  await node.sh("ipset restore", `create banned hash:net maxelem ${2 * size} timeout 0\n${entries.join("")}`);
  await node.sh("iptables-nft -A INPUT -m set --match-set banned src -j DROP");
  await listenOn(node, 20);
  return (step) => node.sh(`ipset add banned ${scatteredAddress(size + step)}`);
}

/** The same list in the nftables set `ip guard banned`, with time-outs. */
export async function buildNftSet(node, size) {
  await node.sh(
    "nft -f -",
    `table ip guard {
    set banned { type ipv4_addr; flags timeout; }
    chain input { type filter hook input priority -10; ip saddr @banned drop; }
  }\n`,
  );
  const ban = (first, count) => {
    const elements = range(count).map((index) => `${scatteredAddress(first + index)} timeout 4h`);
    return node.sh("nft -f -", `add element ip guard banned { ${elements.join(", ")} }\n`);
  };
  for (let first = 0; first < size; first += 10_000) await ban(first, Math.min(10_000, size - first));
  await listenOn(node, 20);
  return (step) => ban(size + step, 1);
}

const HOLD_UDP = `
import resource, signal, socket, sys
first, count = map(int, sys.argv[1:])
resource.setrlimit(resource.RLIMIT_NOFILE, (count + 64, count + 64))
sockets = []
for port in range(first, first + count):
    sockets.append(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
    sockets[-1].bind(("0.0.0.0", port))
print("bound", flush=True)
signal.pause()`;

/** A media server's UDP sockets, from port 10000 up. The change opens one more. */
export async function buildMedia(node, size) {
  async function hold(first, count) {
    const running = node.start([PYTHON, "-BSc", HOLD_UDP, `${first}`, `${count}`]);
    await eventually(() => assert.equal(running.stdout, "bound\n", running.stderr), 60);
  }
  for (let done = 0; done < size; done += 10_000) await hold(10_000 + done, Math.min(10_000, size - done));
  return (step) => hold(5000 + step, 1);
}

/** More addresses on eth0, and NodePorts that answer on them all. The change moves a NodePort's endpoint. */
export async function buildAddresses(node, size, nodePorts) {
  await node.sh(
    "ip -batch -",
    range(size)
      .map((n) => `address add 203.0.113.${n + 1}/32 dev eth0`)
      .join("\n"),
  );
  return buildServices(node, nodePorts, { nodePorts, endpoints: 2 });
}

/** A BGP speaker's routes, through two neighbours, and 20 listeners. The change adds a route. */
export async function buildRoutes(node, size) {
  const route = (index) => `route add ${scatteredNetwork(index)} via ${index % 3 === 0 ? "198.51.100.1" : "10.77.0.2"}`;
  await node.sh("ip -batch -", range(size).map(route).join("\n"));
  await listenOn(node, 20);
  return (step) => node.sh(`ip ${route(size + 3 * step + 1)}`);
}
