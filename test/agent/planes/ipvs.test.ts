import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { netfilterOfListings } from "../../../agent/audit/format-1/netfilter.ts";
import { expose } from "../../../agent/exposure/expose.ts";
import { parseIpVs } from "../../../collectors/ipvs/ip-vs.ts";
import { nodeFacts } from "../../support/node-facts.ts";
import { PROJECT } from "../../support/processes.ts";

function capture(name) {
  const read = (file) => readFileSync(`${PROJECT}test/fixtures/captures/${name}/${file}`, "utf8");
  const interfaces = JSON.parse(read("ip-addr.json")).map(({ ifname, ifindex, addr_info: addresses }) => ({
    name: ifname,
    index: ifindex,
    zone: ifname === "lo" ? "loopback" : ifname.startsWith("eth") ? "external" : "container",
    up: true,
    addresses: addresses.map(({ local, prefixlen }) => ({ address: local, prefixLength: prefixlen })),
    forwardsIpv4: true,
    forwardsIpv6: true,
    routeLocalnet: false,
    rpFilter: 0,
  }));
  const routes = interfaces.flatMap(({ name: device, addresses }) =>
    addresses.flatMap(({ address, prefixLength }) => {
      const route = { family: address.includes(":") ? 6 : 4, metric: 0, interfaces: [device] };
      return [
        { ...route, table: 255, type: "local", destination: address },
        { ...route, table: 254, type: "unicast", destination: `${address}/${prefixLength}` },
      ];
    }),
  );
  const iptables = [4, 6].map((family) => ({
    backend: "nft",
    family,
    text: read(family === 4 ? "iptables-save.txt" : "ip6tables-save.txt"),
  }));
  const parts = {
    network: { interfaces, routes },
    ipvs: { services: parseIpVs(read("net.ip_vs")) },
    netfilter: netfilterOfListings({ iptables, nftables: [], ipsets: read("ipset-save.txt") }),
  };
  return { read, parts };
}

function answerOf(ports, line) {
  const [, protocol, address, port] = /(tcp|udp) ([\d.]+):(\d+)/.exec(line);
  const entry = ports.find(
    (one) =>
      one.protocol === protocol &&
      one.port === Number(port) &&
      one.reach.some((reach) => reach.address === address && reach.verdict === "open"),
  );
  return line.replace(
    /\S+$/,
    entry === undefined ? "ECONNREFUSED" : entry.kind === "socket" ? "host-process" : `${protocol}-ok`,
  );
}

describe("kube-proxy in IPVS mode", () => {
  for (const [name, wildcardFamilies] of [
    ["ipvs-default", [4]],
    ["ipvs-restricted", []],
  ]) {
    it(`${name}: every verdict is what a real connection found`, () => {
      const { read, parts } = capture(name);
      const { ports, proxy } = expose(nodeFacts(parts));
      const found = `${read("reach-from-outside.txt")}${read("reach-from-node.txt")}`.trim().split("\n");
      assert.deepEqual(
        found.map((line) => answerOf(ports, line)),
        found,
      );
      assert.deepEqual(
        ports.map(({ kind, port }) => `${kind} ${port}`),
        ["nodeport 30080", "nodeport 30099", "nodeport 30053"],
      );
      assert.deepEqual([proxy.scope.mode, proxy.scope.wildcardFamilies], ["ipvs", wildcardFamilies]);
    });
  }

  for (const status of ["failed", "partial", "disabled"]) {
    it(`calls nothing blocked that a real connection reached, when the IPVS collector is ${status}`, () => {
      const { read, parts } = capture("ipvs-default");
      const facts = nodeFacts({ ...parts, ipvs: status === "partial" ? { services: [] } : undefined });
      const collectors = [...facts.collectors.filter(({ name }) => name !== "ipvs"), { name: "ipvs", status }];
      const { ports, coverage } = expose({ ...facts, collectors });
      const reached = [...read("reach-from-outside.txt").matchAll(/(tcp|udp) ([\d.]+):(\d+).*-ok$/gm)];
      const verdicts = reached.map(
        ([, protocol, address, port]) =>
          ports
            .find((entry) => entry.protocol === protocol && entry.port === Number(port))
            .reach.find((path) => path.address === address).verdict,
      );
      assert.deepEqual([...new Set(verdicts)], ["unknown"]);
      assert.equal(coverage.isComplete(ports), false);
    });
  }

  it("takes a host process's port everywhere but on loopback, even with no endpoint", () => {
    const { read, parts } = capture("ipvs-default");
    const { ports } = expose(nodeFacts({ ...parts, listeners: [30080, 30099] }));
    const found = read("shadowed-host-listener.txt")
      .split("\n")
      .filter((line) => line.includes("->"));
    assert.deepEqual(
      found.map((line) => answerOf(ports, line)),
      found,
    );
  });

  it("lists a load-balancer address on kube-ipvs0 as a Service's, and not the node's", () => {
    const { parts } = capture("ipvs-default");
    parts.network.interfaces
      .find(({ name }) => name === "kube-ipvs0")
      .addresses.push({ address: "192.0.2.50", prefixLength: 32 });
    parts.network.routes.push({
      family: 4,
      table: 255,
      type: "local",
      destination: "192.0.2.50/32",
      metric: 0,
      interfaces: ["kube-ipvs0"],
    });
    parts.netfilter.ipsets.find(({ name }) => name === "KUBE-LOAD-BALANCER").entries.push("192.0.2.50,tcp:443");
    parts.ipvs.services.push({
      selector: { protocol: "tcp", address: "192.0.2.50", port: 443 },
      servers: [{ address: "10.244.0.3", port: 8080, method: "Masq", weight: 1 }],
    });
    const [{ kind, reach }] = expose(nodeFacts(parts)).ports;
    const open = reach
      .filter(({ verdict }) => verdict === "open")
      .map(({ address, interface: device, local }) => `${address} ${device} ${local}`);
    assert.deepEqual([kind, open], ["service", ["192.0.2.50 eth0 false", "192.0.2.50 eth1 false"]]);
  });
});
