// Nodes with many interfaces that are nearly alike. Each builder gives back a function that makes one everyday change.
import { output } from "../../support/processes.ts";
import { range } from "../../support/values.ts";
import { buildServices } from "./busy-node.ts";

/** Run from our own pid namespace, whose /proc knows the other hosts. */
const ipBatch = (host, commands) =>
  output(["nsenter", `--target=${host.pid}`, "--net", "ip", "-batch", "-"], { input: commands.join("\n") });

/** Uplinks that each have a subnet, a table and rules that select it, and 200 NodePorts. The change adds a rule. */
export async function buildUplinks({ node, peer }, count) {
  await ipBatch(
    node,
    range(count).flatMap((n) => [
      `link add wan${n} up type veth peer name far${n} netns /proc/${peer.pid}/ns/net`,
      `address add 10.90.${n}.10/24 dev wan${n}`,
      `route add table ${100 + n} 10.90.${n}.0/24 dev wan${n}`,
      `route add table ${100 + n} default via 10.90.${n}.1`,
      `rule add pref 1000 from 10.90.${n}.0/24 lookup ${100 + n}`,
      `rule add pref 2000 iif wan${n} lookup ${100 + n}`,
    ]),
  );
  await ipBatch(node, ["rule add pref 100 to 10.244.0.0/16 lookup main"]);
  await ipBatch(
    peer,
    range(count).flatMap((n) => [`address add 10.90.${n}.1/24 dev far${n}`, `link set far${n} up`]),
  );
  await buildServices(node, 200, { nodePorts: 200, endpoints: 2 });
  return (step) => node.sh(`ip rule add pref 100 to 10.91.${step}.0/24 lookup main`);
}

const POLICIES = 25;
const deviceOf = (pod) => `cali${pod.toString(16).padStart(11, "0")}`;

function podRules(pod) {
  return ["tw", "fw"].flatMap((way) => {
    const start = `-A cali-${way}-${deviceOf(pod)}`;
    return [
      `${start} -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT`,
      `${start} -m conntrack --ctstate INVALID -j DROP`,
      `${start} -j MARK --set-xmark 0x0/0x10000`,
      way === "tw" ? `${start} -j cali-pi-${pod % POLICIES}` : `${start} -j MARK --set-xmark 0x10000/0x10000`,
      `${start} -m mark --mark 0x10000/0x10000 -j RETURN`,
      `${start} -j DROP`,
    ];
  });
}

/** Pods behind 25 network policies, in Calico's layout, and 100 NodePorts that lead to them. The change edits a policy. */
export async function buildPolicyChains({ node, pod: host }, count) {
  const pods = range(count);
  await ipBatch(
    node,
    pods.flatMap((pod) => [
      `link add ${deviceOf(pod)} up type veth peer name pod${pod} netns /proc/${host.pid}/ns/net`,
      `route add 10.244.1.${pod} dev ${deviceOf(pod)}`,
    ]),
  );
  await ipBatch(
    host,
    pods.map((pod) => `link set pod${pod} up`),
  );
  await buildServices(node, 100, { nodePorts: 100, endpoints: 2 });
  const allow = (policy, source) =>
    `-A cali-pi-${policy} -s ${source} -p tcp --dport 8080 -j MARK --set-xmark 0x10000/0x10000`;
  const chains = [
    ...["from", "to"].map((way) => `cali-${way}-wl-dispatch`),
    ...range(POLICIES).map((policy) => `cali-pi-${policy}`),
    ...pods.flatMap((pod) => [`cali-tw-${deviceOf(pod)}`, `cali-fw-${deviceOf(pod)}`]),
  ];
  const rules = [
    "-A INPUT -i cali+ -j cali-from-wl-dispatch",
    "-A FORWARD -i cali+ -j cali-from-wl-dispatch",
    "-A FORWARD -o cali+ -j cali-to-wl-dispatch",
    ...pods.flatMap((pod) => [
      `-A cali-from-wl-dispatch -i ${deviceOf(pod)} -g cali-fw-${deviceOf(pod)}`,
      `-A cali-to-wl-dispatch -o ${deviceOf(pod)} -g cali-tw-${deviceOf(pod)}`,
      ...podRules(pod),
    ]),
    ...["from", "to"].map((way) => `-A cali-${way}-wl-dispatch -j DROP`),
    ...range(POLICIES).flatMap((policy) => [allow(policy, `10.${policy}.0.0/16`), allow(policy, "198.51.100.0/24")]),
  ];
  await node.sh(
    "iptables-nft-restore",
    ["*filter", ...chains.map((name) => `:${name} -`), ...rules, "COMMIT\n"].join("\n"),
  );
  return (step) => node.sh(`iptables-nft ${allow(0, `192.0.2.${step + 1}`)}`);
}
