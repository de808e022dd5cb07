import assert from "node:assert/strict";
import { assignZones } from "../../../collectors/network/zones.ts";

const ELSEWHERE = { isElsewhere: true };
const here = (name) => ({ isElsewhere: false, name });
const zoneOf = (link, { others = [], routes = [] } = {}) => assignZones([link, ...others], routes)[0].zone;
const defaultRoute = (name, table = 254) => ({ type: "unicast", destination: "0.0.0.0/0", table, interfaces: [name] });
const DOCKER = { name: "docker0", kind: "bridge" };

const ENGINES = {
  bridge: "cni0 docker0 docker_gwbridge br-0123456789ab podman1 cni-podman0 lxcbr0 lxdbr0 kube-bridge weave",
  veth: "veth0 veth12ab34c veth0a3f1279 cali68caf03a5f4 lxc0399ad487191 lxc_health vlan0123456789a eni0123456789a",
  netkit: "lxc0399ad487191",
  vxlan: "flannel.1 flannel-v6.1 vxlan.calico cilium_vxlan",
  wireguard: "wireguard.cali wg-v6.cali flannel-wg cilium_wg0",
  dummy: "kube-ipvs0 nodelocaldns pod-id-link0",
  ipip: "tunl0",
  vlan: "vlan.eth.3",
  openvswitch: "ovn-k8s-mp0 antrea-gw0",
};
const engineLinks = Object.entries(ENGINES).flatMap(([kind, names]) =>
  names.split(" ").map((name) => ({ name, kind })),
);

describe("an interface's zone", () => {
  it("is a container's for an engine's form of name with that engine's kind", () => {
    assert.equal(zoneOf({ name: "lo", loopback: true }), "loopback");
    for (const link of engineLinks) assert.equal(zoneOf(link), "container", link.name);
  });

  it("is external for a name that only starts like an engine's, whatever its kind", () => {
    const others = "eth0 enx0123456789ab br0 br-ex br-dead wg0 vlan100 calif-vpn cali1234 cnic0 veth-wan cilium_vpn";
    for (const name of [...others.split(" "), ...engineLinks.map((link) => `${link.name}x`)]) {
      for (const kind of Object.keys(ENGINES)) assert.equal(zoneOf({ name, kind, peer: ELSEWHERE }), "external", name);
    }
  });

  it("is external for a physical device or a tunnel under an engine's name", () => {
    for (const { name } of engineLinks) {
      for (const kind of [undefined, "macvlan", "gre"]) assert.equal(zoneOf({ name, kind }), "external", name);
    }
    assert.equal(zoneOf({ name: "cali68caf03a5f4", kind: "wireguard" }), "external");
  });

  it("goes by a veth's peer", () => {
    const zoneWith = (peer) => zoneOf({ name: "veth0", kind: "veth", peer: here(peer.name) }, { others: [peer] });
    assert.equal(zoneWith({ name: "veth1", up: true }), "container");
    assert.equal(zoneWith({ name: "tmp12345", up: false }), "container");
    assert.equal(zoneWith({ name: "wan", up: true }), "external");
    assert.equal(zoneWith({ name: "veth1", up: true, master: "br0" }), "external");
    assert.equal(zoneOf({ name: "cni0", kind: "veth", peer: ELSEWHERE }), "container");
    assert.equal(zoneOf({ name: "cni0", kind: "veth", peer: here("veth1") }), "external");
  });

  it("is external with a default route, other than the one for Cilium's proxy or an EKS pod", () => {
    const zoneWith = (name, kind, table) => zoneOf({ name, kind }, { routes: [defaultRoute(name, table)] });
    assert.equal(zoneWith("veth0", "veth"), "external");
    assert.equal(zoneWith("docker0", "bridge", 100), "external");
    assert.equal(zoneWith("cilium_host", "veth", 2005), "container");
    assert.equal(zoneWith("vlan.eth.3", "vlan", 103), "container");
  });

  it("is external for a bridge with a member that leads off the node", () => {
    const patch = { name: "to-docker", up: true, master: "br0" };
    const zoneWith = (member) => zoneOf(DOCKER, { others: [{ ...member, master: DOCKER.name }, patch] });
    assert.equal(zoneWith({ name: "veth1", kind: "veth" }), "container");
    for (const member of [
      { name: "p1p1" },
      { name: "eth1", kind: "veth" },
      { name: "bond0", kind: "bond" },
      { name: "calif-vpn", kind: "vxlan" },
      { name: "veth1", kind: "veth", peer: here(patch.name) },
    ]) {
      assert.equal(zoneWith(member), "external", member.name);
    }
  });

  it("is a container's for any port of an engine's bridge", () => {
    assert.equal(zoneOf({ name: "vethK3XQ9Z", kind: "veth", master: DOCKER.name }, { others: [DOCKER] }), "container");
  });
});
