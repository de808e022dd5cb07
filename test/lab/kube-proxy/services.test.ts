import assert from "node:assert/strict";
import { BlockList } from "node:net";
import { startCluster } from "../support/cluster.ts";
import { createTestbed, LINKS } from "../support/testbed.ts";

const MORE_ENDPOINTS = ["10.244.0.3", "10.244.0.4", "fd00:244::3", "fd00:244::4"];
const ENDPOINTS = [...LINKS.pod.own, ...MORE_ENDPOINTS];
const TRUSTED_RANGES = ["192.0.2.0/24", "2001:db8:99::/48"];
const TRUSTED_CLIENTS = ["192.0.2.7", "2001:db8:99::7"];
const balancer = (number) => [`203.0.113.${number}`, `2001:db8:113::${number}`];

const SERVICES = [
  { name: "several", nodePort: 30001 },
  { name: "several-udp", nodePort: 30002, protocol: "UDP" },
  { name: "sticky", nodePort: 30003, spec: { sessionAffinity: "ClientIP" } },
  { name: "no-endpoint", nodePort: 30004, port: 8004, endpoints: [], loadBalancer: balancer(4) },
  { name: "balanced", nodePort: 30005, port: 8005, loadBalancer: balancer(5), spec: { sessionAffinity: "ClientIP" } },
  {
    name: "guarded",
    nodePort: 30006,
    port: 8006,
    loadBalancer: balancer(6),
    spec: { loadBalancerSourceRanges: TRUSTED_RANGES },
  },
  {
    name: "guarded-ipv4",
    nodePort: 30007,
    port: 8007,
    loadBalancer: balancer(7),
    spec: { loadBalancerSourceRanges: [TRUSTED_RANGES[0]] },
  },
  { name: "local", nodePort: 30008, port: 8008, loadBalancer: balancer(8), spec: { externalTrafficPolicy: "Local" } },
  { name: "external", port: 8009, spec: { externalIPs: [...balancer(9), LINKS.outside.node[0]] } },
];

/** Who sends, from which addresses, and on which of the node's interfaces it arrives. */
const CLIENTS = [
  { host: "outside", device: "eth0", sources: [...LINKS.outside.own, ...TRUSTED_CLIENTS] },
  { host: "peer", device: "eth1", sources: LINKS.peer.own },
];

const familyOf = (address) => (address.includes(":") ? "ipv6" : "ipv4");

function contains(cidrs, address) {
  const list = new BlockList();
  for (const [network, length] of cidrs.map((cidr) => cidr.split("/"))) {
    list.addSubnet(network, Number(length), familyOf(network));
  }
  return list.check(address, familyOf(address));
}

/** Each Service's NodePort on the node's addresses and its own port on its external ones, from every source. */
function probesFrom({ sources }) {
  const nodeAddresses = [...LINKS.outside.node, ...LINKS.peer.node];
  const targets = SERVICES.flatMap(({ protocol = "TCP", nodePort, port, loadBalancer, spec }) =>
    [
      ...(nodePort ? nodeAddresses : []).map((address) => ({ address, port: nodePort })),
      ...(loadBalancer ?? spec?.externalIPs ?? []).map((address) => ({ address, port })),
    ].map((target) => ({ ...target, protocol: protocol.toLowerCase() })),
  );
  return targets.flatMap((target) =>
    sources.filter((source) => familyOf(source) === familyOf(target.address)).map((source) => ({ ...target, source })),
  );
}

function predicts(report, device, { protocol, address, port, source }) {
  return report.ports
    .filter((entry) => entry.protocol === protocol && entry.port === port)
    .flatMap((entry) => [...entry.reach, ...entry.indirect])
    .filter((reach) => reach.address === address && reach.interface === device)
    .some(
      ({ verdict, sources = [], except = [] }) =>
        verdict === "open" || (verdict === "restricted" && contains(sources, source) && !contains(except, source)),
    );
}

for (const mode of ["iptables", "nftables"]) {
  describe(`Services under real kube-proxy in ${mode} mode`, () => {
    let testbed = null;
    let report = null;

    const portOf = (number) => {
      const entries = report.ports.filter(({ port }) => port === number);
      assert.equal(entries.length, 1, `entries for port ${number}`);
      return entries[0];
    };
    const answering = (number) =>
      portOf(number)
        .reach.filter(({ zone, verdict }) => zone === "external" && verdict !== "blocked")
        .map(({ address, interface: device, local, verdict, sources }) => ({
          address,
          device,
          local,
          verdict,
          sources,
        }))
        .sort((a, b) => `${familyOf(a.address)}${a.device}`.localeCompare(`${familyOf(b.address)}${b.device}`));
    const onEachInterface = (address, verdict, sources = undefined) =>
      ["eth0", "eth1"].map((device) => ({ address, device, local: false, verdict, sources }));

    before(async () => {
      testbed = await createTestbed();
      const addAddresses = (addresses) => addresses.map((address) => `ip address add ${address} dev eth0`).join("\n");
      await testbed.pod.sh(addAddresses(MORE_ENDPOINTS));
      await testbed.outside.sh(addAddresses(TRUSTED_CLIENTS));
      const cluster = await startCluster(testbed.node);
      for (const service of SERVICES) await cluster.addService({ endpoints: ENDPOINTS, ...service });
      await cluster.startKubeProxy({ mode });
      ({ report } = await testbed.node.audit());
    });
    after(() => testbed.close());

    it("leaves no verdict unknown", () => {
      const paths = report.ports.flatMap(({ reach, indirect }) => [...reach, ...indirect]);
      assert.deepEqual(
        paths.filter(({ verdict }) => verdict === "unknown"),
        [],
      );
      assert.equal(report.complete, true, JSON.stringify(report.collectors));
    });

    for (const client of CLIENTS) {
      it(`agrees with real packets that arrive on ${client.device}`, async () => {
        const probes = probesFrom(client);
        const answered = await testbed[client.host].probe(probes, 4);
        assert.ok(answered.includes(true) && answered.includes(false));
        const results = probes.map((probe, index) => ({ ...probe, answered: answered[index] }));
        assert.deepEqual(
          results.filter((result) => result.answered !== predicts(report, client.device, result)),
          [],
        );
      });
    }

    it("gives a Service with several endpoints, or with affinity, one entry that names it", () => {
      for (const { name, nodePort } of SERVICES.slice(0, 3)) {
        const { kind, owner, reach } = portOf(nodePort);
        assert.deepEqual([kind, owner.namespace, owner.service], ["nodeport", "default", name]);
        assert.equal(reach.find(({ address }) => address === "10.77.0.10").verdict, "open");
      }
    });

    it("lists a load balancer's address as not local, once for each external interface", () => {
      const { kind, wildcard, exposure, owner } = portOf(8005);
      assert.deepEqual([kind, wildcard, exposure, owner.service], ["service", false, "public", "balanced"]);
      assert.deepEqual(
        answering(8005),
        balancer(5).flatMap((address) => onEachInterface(address, "open")),
      );
    });

    it("restricts that address to its source ranges, but not the Service's NodePort", () => {
      assert.deepEqual([portOf(8006).kind, portOf(8006).owner.service], ["service", "guarded"]);
      assert.deepEqual(
        answering(8006),
        balancer(6).flatMap((address, family) => onEachInterface(address, "restricted", [TRUSTED_RANGES[family]])),
      );
      assert.equal(portOf(30006).reach.find(({ address }) => address === "10.77.0.10").verdict, "open");
    });
  });
}
