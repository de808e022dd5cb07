import assert from "node:assert/strict";
import { scoreCaptured } from "../../support/captured-probes.ts";
import { ciliumOn } from "../../support/cilium-maps.ts";
import { CILIUM_SCENES, ciliumFolder } from "../../support/cilium-scenes.ts";
import { claimFor } from "../../support/claims.ts";
import { eventually } from "../../support/eventually.ts";
import { PORTSCOPE } from "../../support/processes.ts";
import { auditAsPod, bpfStateOf, loadBpf } from "../support/bpf.ts";
import { createTestbed } from "../support/testbed.ts";
import { rebuildCiliumNode } from "./captured-node.ts";

const NODE_PORT = { protocol: "tcp", address: "198.51.100.10", port: 30086, from: "outside" };
const nodePortsOf = ({ ports }) => ports.filter(({ kind }) => kind === "nodeport");

describe("Cilium's maps, in a real BPF file system", () => {
  let node;
  afterEach(() => node.close());

  for (const name of CILIUM_SCENES) {
    it(`${name}: calls every probe right, with the manifest's capabilities and no API`, async () => {
      node = await rebuildCiliumNode(name);
      const report = await auditAsPod(node, { hasBpf: true });
      const { probes, wrong } = scoreCaptured(ciliumFolder(name), report.ports);
      assert.deepEqual([report.complete, probes.length, wrong], [true, 311, []], JSON.stringify(report.collectors));
    });
  }

  describe("altered as its source says that other modes and later versions would", () => {
    const adding = (entries) => (map) => {
      const [, added = []] = Object.entries(entries).find(([name]) => map.pin.endsWith(name)) ?? [];
      return { ...map, entries: [...map.entries, ...added.map(([key, value]) => ({ key, value }))] };
    };
    const inIpcache = (bits, address, identity) => [
      `${bits}00000000000001${address.padEnd(32, "0")}`,
      identity.padEnd(48, "0"),
    ];
    const allowing9090 = (identity) => [`40000000${identity}00062382`, "0000c00000ffffff00000000"];
    const POD = inIpcache("40", "0af40107", "3c160000");
    const version3 = (map) => ({ ...map, pin: map.pin.replace("cilium_policy_v2_", "cilium_policy_v3_") });
    const dsr = (map) =>
      map.pin.includes("calls_netdev")
        ? { ...map, entries: map.entries.filter(({ key }) => !/^(0f|10)0+$/.test(key)) }
        : map;

    async function sourcesOf(port) {
      const { complete, ports } = await auditAsPod(node, { hasBpf: true });
      assert.equal(complete, true);
      return (
        ports.find((one) => one.port === port).reach.find(({ address }) => address === NODE_PORT.address).sources ?? []
      );
    }
    const routeNatively = () => node.sh(`sed -i 's/"tunnel"/"native"/' /run/cilium/state/agent-runtime-config.json`);

    for (const [what, name, changeMap] of [
      ["DSR", "c119-default", dsr],
      ["1.20's policy map", "c119-host-firewall-tc", version3],
    ]) {
      it(`calls every probe right with ${what}`, async () => {
        node = await rebuildCiliumNode(name, { changeMap });
        const report = await auditAsPod(node, { hasBpf: true });
        assert.deepEqual([report.complete, scoreCaptured(ciliumFolder(name), report.ports).wrong], [true, []]);
      });
    }

    it("leaves a port with no backend to a host socket where the agent is told to, unless its policy is Local", async () => {
      node = await rebuildCiliumNode("c119-default");
      const claims = async () => {
        const { ports } = (await node.audit()).report;
        return [30081, 30083].map((port) => claimFor(ports, { ...NODE_PORT, port }));
      };
      assert.deepEqual(await claims(), [false, false]);
      // The checkout may lie under /tmp, so the agent gets a /tmp of its own.
      const script = `mount -t tmpfs tmp /tmp; mkdir -p /tmp/cilium/config-map
        echo false >/tmp/cilium/config-map/enable-no-service-endpoints-routable
        printf cilium-agent >/proc/$$/comm; echo started; read -r _`;
      const agent = node.start(["unshare", "--mount", "bash", "-ec", script], { keepInputOpen: true });
      await eventually(() => assert.equal(agent.stdout, "started\n", agent.stderr));
      assert.deepEqual(await claims(), [true, false]);
    });

    it("finds every prefix of a CIDR group", async () => {
      const changeMap = adding({ ipcache_v2: [inIpcache("38", "cb007100", "01000001")] });
      node = await rebuildCiliumNode("c119-host-firewall-tc", { changeMap });
      assert.ok((await sourcesOf(2222)).includes("203.0.113.0/24"));
    });

    for (const [what, identity, rename] of [
      ["its own identity", "3c160000", (map) => map],
      ["the cluster's aggregate", "0b000000", version3],
    ]) {
      it(`admits another node's pod by ${what}, where pods are routed natively`, async () => {
        const add = adding({ ipcache_v2: [POD], policy_v2_03549: [allowing9090(identity)] });
        node = await rebuildCiliumNode("c119-host-firewall-tc", { changeMap: (map) => rename(add(map)) });
        assert.ok(!(await sourcesOf(9090)).includes("10.244.1.7/32"));
        await routeNatively();
        assert.ok((await sourcesOf(9090)).includes("10.244.1.7/32"));
      });
    }
  });

  it("without BPF, is partial and names the remedy", async () => {
    node = await rebuildCiliumNode("c119-input-drop");
    const report = await auditAsPod(node, { hasBpf: false });
    assert.deepEqual([report.complete, bpfStateOf(report).status], [false, "partial"]);
    assert.match(bpfStateOf(report).detail, /Cilium runs here.*grant BPF/);
    // It answered, past the input rules that keep a socket on the same port closed.
    assert.equal(claimFor(report.ports, { ...NODE_PORT, port: 30080 }), "unknown");
  });

  it("beside a kube-proxy that is embedded in k3s, needs no BPF once its hooks are vouched for", async () => {
    node = await rebuildCiliumNode("c119-with-kube-proxy", { rename: { "kube-proxy": "k3s-server" } });
    const report = await auditAsPod(node, { hasBpf: false }, "--collector.bpf.assume-empty=tcx,sk_lookup");
    assert.deepEqual([report.complete, report.nodePorts.mode], [true, "iptables"]);
    assert.deepEqual(scoreCaptured(ciliumFolder("c119-with-kube-proxy"), report.ports).wrong, []);
  });

  for (const [what, change, named] of [
    [
      "larger values",
      (map) => ({ ...map, valueSize: 16, entries: [] }),
      "cilium_lb4_services_v2 (type 1, 12-byte keys, 16-byte values)",
    ],
    [
      "a later version",
      (map) => ({ ...map, pin: map.pin.replace("_v2", "_v3") }),
      "cilium_lb4_services_v3 (type 1, 12-byte keys, 12-byte values)",
    ],
  ]) {
    it(`does not guess at a service map with ${what}`, async () => {
      node = await rebuildCiliumNode("c119-default", {
        changeMap: (map) => (map.pin.includes("lb4_services") ? change(map) : map),
      });
      const { code, report } = await node.audit("--fail-on=never");
      assert.deepEqual([code, bpfStateOf(report).status], [3, "partial"]);
      assert.ok(bpfStateOf(report).detail.includes(named), bpfStateOf(report).detail);
      const paths = report.ports.flatMap(({ reach }) => reach).filter(({ zone }) => zone === "external");
      assert.deepEqual([...new Set(paths.map(({ verdict }) => verdict))], ["unknown"]);
      assert.ok(paths.some(({ reason }) => reason.includes(named)));
    });
  }

  it("calls a port unknown while the maps lack its backend", async () => {
    node = await rebuildCiliumNode("c119-default", {
      changeMap: (map) => (map.pin.includes("lb4_backends") ? { ...map, entries: [] } : map),
    });
    const { report } = await node.audit();
    assert.deepEqual([report.complete, claimFor(report.ports, NODE_PORT)], [false, "unknown"]);
  });

  it("takes Cilium's XDP program for its own, and another's beside it for a stranger", async () => {
    node = await rebuildCiliumNode("c119-default");
    const pin = "/sys/fs/bpf/cilium/devices/eth0/links/cil_xdp_entry";
    await loadBpf(node, { programs: [{ hook: "xdp", device: "eth0", does: "nothing", pin }] });
    assert.equal((await node.audit()).report.complete, true);
    await loadBpf(node, { programs: [{ hook: "tcx", device: "eth0", does: "nothing", pin: "/sys/fs/bpf/other" }] });
    const report = await auditAsPod(node, { hasBpf: true });
    assert.match(bpfStateOf(report).detail, /for: tcx program \d+ on eth0 \(pinned at \/sys\/fs\/bpf\/other\)\./);
    assert.equal(claimFor(report.ports, NODE_PORT), true);
  });

  it("reads them as a user other than root, as the systemd unit does", async () => {
    node = await rebuildCiliumNode("c119-default");
    const capabilities = "+bpf,+net_admin,+net_raw,+sys_ptrace,+dac_read_search";
    const asUser = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", `--inh-caps=${capabilities}`];
    const { stdout } = await node.run([
      ...asUser,
      `--ambient-caps=${capabilities}`,
      PORTSCOPE,
      "--audit",
      "--output=json",
    ]);
    const report = JSON.parse(stdout);
    assert.deepEqual([bpfStateOf(report), claimFor(report.ports, NODE_PORT)], [{ name: "bpf", status: "ok" }, true]);
  });

  it("follows the maps as an agent, through more entries than one batch holds", async () => {
    const testbed = await createTestbed();
    node = { close: testbed.close };
    const backends = [{ id: 1, address: "10.77.0.2", port: 8080 }];
    const nodePort = (port) => ({ id: port, type: "NodePort", address: NODE_PORT.address, port, backends });
    const clusterIps = Array.from({ length: 10_000 }, (_, index) => ({
      ...nodePort(1 + index),
      type: "ClusterIP",
      address: "10.96.0.1",
    }));
    const index = Number(await testbed.node.sh("cat /sys/class/net/eth0/ifindex"));
    const first = Array.from({ length: 50 }, (_, offset) => 30000 + offset);
    await loadBpf(testbed.node, ciliumOn("eth0", index, [...clusterIps, ...first.map(nodePort)]));
    testbed.node.start([PORTSCOPE, "--interval=200ms", "--output=json", "--output-file=/run/report.json"]);
    const lists = (ports) =>
      eventually(async () => {
        const report = JSON.parse(await testbed.node.sh("cat /run/report.json"));
        assert.deepEqual([report.complete, nodePortsOf(report).map(({ port }) => port)], [true, ports]);
      });
    await lists(first);
    await loadBpf(testbed.node, { maps: ciliumOn("eth0", index, [nodePort(31000)]).maps });
    await lists([...first, 31000]);
  });
});
