// Busy nodes that only the benchmark builds. Each builder gives back a function that makes one everyday change.
import assert from "node:assert/strict";
import { startActor } from "../test/lab/host/support.ts";
import { buildMedia, buildServices, chainName, natFile, scatteredAddress } from "../test/lab/support/busy-node.ts";
import { scratch } from "../test/support/scratch.ts";
import { range } from "../test/support/values.ts";

const listenOn = (node, first, count, address = "::") =>
  node.listen(range(count).map((index) => ({ protocol: "tcp", address, port: first + index })));
const openSocket = (node) => (step) => node.listen([{ protocol: "udp", address: "0.0.0.0", port: 5000 + step }]);
const restore = (node, table, lines) =>
  node.sh("iptables-nft-restore --noflush", [`*${table}`, ...lines, "COMMIT\n"].join("\n"));
const networkOf = (index) => scatteredAddress(index).replace(/\d+$/, "0/24");

/** fail2ban's default action: a rule for each ban, before two of 11 listeners. */
export async function buildFail2ban(node, bans) {
  const ban = (index) => `-s ${scatteredAddress(index)} -j REJECT --reject-with icmp-port-unreachable`;
  await restore(node, "filter", [
    ":f2b-sshd -",
    "-A INPUT -p tcp -m multiport --dports 8000,8001 -j f2b-sshd",
    ...range(bans).map((index) => `-A f2b-sshd ${ban(index)}`),
    "-A f2b-sshd -j RETURN",
  ]);
  await listenOn(node, 8000, 11);
  return (step) => node.sh(`iptables-nft -I f2b-sshd ${ban(bans + step)}`);
}

/** A container that publishes UDP ports. Docker gives each three rules, and a socket. */
export async function buildDocker(node, count) {
  const ports = range(count).map((index) => 10_000 + index);
  const forward = (protocol, port, to) =>
    `-A DOCKER ! -i docker0 -p ${protocol} --dport ${port} -j DNAT --to-destination ${to}`;
  await node.sh("ip link add docker0 up type bridge; ip address add 172.17.0.1/16 dev docker0");
  await restore(node, "nat", [
    ":DOCKER -",
    "-A PREROUTING -m addrtype --dst-type LOCAL -j DOCKER",
    "-A OUTPUT ! -d 127.0.0.0/8 -m addrtype --dst-type LOCAL -j DOCKER",
    "-A POSTROUTING -s 172.17.0.0/16 ! -o docker0 -j MASQUERADE",
    "-A DOCKER -i docker0 -j RETURN",
    ...ports.map((port) => forward("udp", port, `172.17.0.2:${port}`)),
    ...ports.map((port) => `-A POSTROUTING -s 172.17.0.2 -d 172.17.0.2 -p udp --dport ${port} -j MASQUERADE`),
  ]);
  await restore(node, "filter", [
    ":FORWARD DROP",
    ":DOCKER -",
    "-A FORWARD -o docker0 -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT",
    "-A FORWARD -o docker0 -j DOCKER",
    "-A FORWARD -i docker0 -j ACCEPT",
    ...ports.map((port) => `-A DOCKER -d 172.17.0.2 ! -i docker0 -o docker0 -p udp --dport ${port} -j ACCEPT`),
  ]);
  await buildMedia(node, count);
  return (step) => restore(node, "nat", [forward("tcp", 9000 + step, "172.17.0.3:80")]);
}

/** LoadBalancer Services with three source ranges each, as kube-proxy writes them. */
export async function buildBalancers(node, count) {
  const moveEndpoint = await buildServices(node, count, { nodePorts: count, endpoints: 2 });
  const toBalancer = (service) =>
    `-d 100.70.${service >> 7}.${1 + (service & 127)} -p tcp -m comment --comment "shop-${service % 40}/web-${service}:http loadbalancer IP" --dport 443`;
  const rules = range(count).flatMap((service) => [
    `-I KUBE-SERVICES ${toBalancer(service)} -j ${chainName("FW", service)}`,
    ...range(3).map(
      (n) => `-A ${chainName("FW", service)} -s ${networkOf(3 * service + n)} -j ${chainName("EXT", service)}`,
    ),
  ]);
  await restore(node, "nat", [...range(count).map((service) => `:${chainName("FW", service)} -`), ...rules]);
  await restore(node, "filter", [
    ":KUBE-PROXY-FIREWALL -",
    ...["INPUT", "FORWARD", "OUTPUT"].map((hook) => `-A ${hook} -m conntrack --ctstate NEW -j KUBE-PROXY-FIREWALL`),
    ...range(count).map((service) => `-A KUBE-PROXY-FIREWALL ${toBalancer(service)} -j DROP`),
  ]);
  return moveEndpoint;
}

/** Adds the Service of that number, with a NodePort and one endpoint, to the rules of `buildServices`. */
export function addService(node, service) {
  const [external, own, endpoint] = [
    chainName("EXT", service),
    chainName("SVC", service),
    chainName("SEP", service, 0),
  ];
  const named = `-p tcp -m comment --comment "shop-0/new-${service}:http"`;
  const rules = [
    `-I KUBE-SERVICES -d 10.97.0.${1 + (service % 250)} ${named} --dport 80 -j ${own}`,
    `-A KUBE-NODEPORTS ${named} --dport ${30_000 + service} -j ${external}`,
    `-A ${external} -j KUBE-MARK-MASQ`,
    `-A ${external} -j ${own}`,
    `-A ${own} -j ${endpoint}`,
    `-A ${endpoint} -p tcp -j DNAT --to-destination 10.244.253.1:8080`,
  ];
  return node.sh("iptables-nft-restore --noflush", natFile([external, own, endpoint], rules));
}

/** IPv6 networks in an interval set, dropped before 20 listeners. No two are adjacent, so none can be joined. */
export async function buildGeo(node, size) {
  function network(index) {
    const scattered = Math.imul(index + 1, 0x9e3779b1) & (2 ** 27 - 1);
    const groups = [0x2a00 + (scattered >> 23), (scattered >> 7) & 0xffff, (scattered & 127) << 9];
    return `${groups.map((group) => group.toString(16)).join(":")}::/40`;
  }
  const add = (first, count) =>
    node.sh("nft -f -", `add element inet geo countries { ${range(count).map((index) => network(first + index))} }\n`);
  await node.sh(
    "nft -f -",
    `table inet geo {
      set countries { type ipv6_addr; flags interval; }
      chain input { type filter hook input priority 0; ip6 saddr @countries drop; }
    }\n`,
  );
  for (let first = 0; first < size; first += 10_000) await add(first, Math.min(10_000, size - first));
  await listenOn(node, 8000, 20);
  return (step) => add(size + step, 1);
}

/** A policy for the ports from 11000 up, with an entry of its own for each. */
export function policyFile(entries) {
  const entry = (index) =>
    `  - { ports: ${11_000 + index}, from: [${networkOf(index)}, private], reason: ticket ${index}, approver: team }\n`;
  return `${scratch({ "policy.yaml": `version: 1\nallow:\n${range(entries).map(entry).join("")}` })}/policy.yaml`;
}

/** Listeners that are each wider than their entry in `policyFile`. */
export async function buildListeners(node, count) {
  for (let done = 0; done < count; done += 500)
    await listenOn(node, 11_000 + done, Math.min(500, count - done), "0.0.0.0");
  return openSocket(node);
}

/** Tables of one priority, each of which forwards the ports that have one bit set. */
export async function buildMasks(node, tables) {
  const table = (bit) =>
    `table ip bit${bit} { chain c { type nat hook prerouting priority -100; tcp dport & ${2 ** bit} == ${2 ** bit} dnat to 10.244.0.${bit + 2}; }; }\n`;
  await node.sh("nft -f -", range(tables).map(table).join(""));
  return openSocket(node);
}

const runPods = (count) => `
import subprocess
def start(number):
    ready, signal_ready = os.pipe()
    pid = os.fork()
    if pid == 0:
        assert ctypes.CDLL(None).unshare(0x40000000) == 0
        held = listen(8080)
        os.write(signal_ready, b"x")
        signal.pause()
    os.read(ready, 1)
    os.close(ready), os.close(signal_ready)
    device = f"cali{number:011x}"
    subprocess.run(["ip", "-batch", "-"], check=True, text=True, input=f"""link add {device} up type veth peer name eth0 netns {pid}
route add 10.245.{number // 250}.{number % 250 + 1} dev {device}""")
    return pid
pods = [start(number) for number in range(${count})]
while True:
    done()
    wait()
    oldest = pods[-${count}]
    os.kill(oldest, signal.SIGKILL), os.waitpid(oldest, 0)
    pods.append(start(len(pods)))`;

/** Pods with a veth, a route and a listener each. The change replaces the oldest. */
export async function buildPods(node, count) {
  const nextStep = startActor(node, runPods(count));
  await nextStep();
  assert.equal(Number(await node.sh("ip route show root 10.245.0.0/16 | wc -l")), count);
  await listenOn(node, 8000, 5);
  return () => nextStep();
}
