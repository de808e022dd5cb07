import assert from "node:assert/strict";
import { PORTSCOPE } from "../../support/processes.ts";
import { createHost } from "../support/host.ts";
import { connect, createTestbed } from "../support/testbed.ts";
import { loadFirewall, policyFlags } from "./support.ts";

const PORT = 7000;

describe("a link that is named like a container's", () => {
  let testbed = null;
  let node = null;
  let hosts = [];
  beforeEach(async () => {
    testbed = await createTestbed();
    node = testbed.node;
    hosts = [];
    await node.listen([{ protocol: "tcp", address: "::", port: PORT }]);
  });
  afterEach(() => Promise.all([testbed, ...hosts].map((one) => one.close())));

  /** Puts a host behind a veth, or behind a bridge of this name. Gives a function that tells if it reaches the port. */
  async function hostBehind(name, kind = "veth") {
    const host = await createHost();
    const number = hosts.push(host);
    const address = `10.90.${number}.1`;
    const device = kind === "veth" ? name : `eth${number + 1}`;
    await connect(
      { host: node, device, addresses: [address] },
      { host, device: "eth0", addresses: [`10.90.${number}.2`] },
    );
    if (kind === "bridge") {
      await node.sh(`ip link add ${name} address $(cat /sys/class/net/${device}/address) up type bridge
        ip address flush dev ${device}; ip link set ${device} master ${name}; ip address add ${address}/24 dev ${name}`);
    }
    return async (seconds) => (await host.probe([{ protocol: "tcp", address, port: PORT }], seconds))[0];
  }

  const reached = (tries, seconds) => Promise.all(tries.map((reaches) => reaches(seconds)));

  it("is external by its name's form, so the audit reports it and the firewall closes it", async () => {
    const names = ["calif-vpn", "lxc-uplink", "veth-wan", "docker-vpn", "cnic0", "flannel-lan"];
    const strangers = [];
    for (const name of names) strangers.push(await hostBehind(name));
    const pod = await hostBehind("cali0123456789a");
    assert.ok((await reached([...strangers, pod], 10)).every(Boolean));

    const flags = policyFlags({ allow: [{ ports: PORT, scope: ["loopback", "interface:eth*"] }] });
    const [{ addresses }] = await node.findings(`scope-exceeded/tcp/${PORT}`, ...flags);
    assert.deepEqual(
      addresses.filter((address) => address.startsWith("10.90.")).sort(),
      names.map((_, index) => `10.90.${index + 1}.1`),
    );

    assert.equal((await loadFirewall(node, ...flags)).code, 0);
    const laterPod = await hostBehind("calia9876543210");
    assert.deepEqual(await reached([pod, laterPod], 10), [true, true]);
    assert.deepEqual(
      await reached(strangers, 1),
      names.map(() => false),
    );
    assert.deepEqual(await node.findings(`scope-exceeded/tcp/${PORT}`, ...flags), []);
  });

  it("is not let in when it comes after the firewall, and is of another kind or name than the engine's", async () => {
    await node.sh("ip link add docker0 type bridge");
    await loadFirewall(node, ...policyFlags({}));
    const strangers = [];
    for (const name of ["calif-vpn", "lxc-lan", "docker-lan", "br-lan", "br-data", "br-storage-net0", "podman-lan"])
      strangers.push(await hostBehind(name, "bridge"));
    for (const name of ["cnic0", "podman-vpn", "cali-vpn", "calif00", "veth-uplink", "vethpublic0", "lxc-uplink"])
      strangers.push(await hostBehind(name));
    assert.equal(await (await hostBehind("br-0123456789ab", "bridge"))(10), true);
    assert.deepEqual(
      await reached(strangers, 1),
      strangers.map(() => false),
    );
    await node.sh("nft flush ruleset");
    assert.ok((await reached(strangers, 10)).every(Boolean));
  });

  it("is external by its kind, or by a peer that is a port of the uplink's bridge", async () => {
    await node.sh(`ip link add cali0123456789a type bridge
      ip link add br0 up type bridge; ip link set eth1 master br0
      ip link add veth0 up type veth peer name veth1; ip link set veth1 master br0 up
      ip address add 10.77.0.11/24 dev veth0
      ip link add veth2 up type veth peer name veth3; ip link set veth3 up
      ip neighbour add 10.77.0.2 dev veth0 lladdr $(ip -br neighbour show 10.77.0.2 dev eth1 | awk '{print $2}')
      ip address flush dev eth1`);
    assert.equal(await testbed.peer.reaches("10.77.0.11", PORT), true);
    const { interfaces } = JSON.parse(await node.output([PORTSCOPE, "snapshot"])).network;
    const zoneOf = (name) => interfaces.find((link) => link.name === name).zone;
    assert.deepEqual(["cali0123456789a", "veth0", "veth2"].map(zoneOf), ["external", "external", "container"]);

    await loadFirewall(node, ...policyFlags({}));
    assert.deepEqual(await testbed.peer.probe([{ protocol: "tcp", address: "10.77.0.11", port: PORT }], 1), [false]);
  });
});
