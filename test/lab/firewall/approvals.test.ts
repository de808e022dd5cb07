import assert from "node:assert/strict";
import { eventually } from "../../support/eventually.ts";
import { reachFindings } from "../../support/firewall.ts";
import { policyFile } from "../../support/judging.ts";
import { PORTSCOPE } from "../../support/processes.ts";
import { NODE_NAME, startCluster } from "../support/cluster.ts";
import { ENDPOINT, PYTHON } from "../support/host.ts";
import { createTestbed, LINKS } from "../support/testbed.ts";
import { assertAnswers, loadFirewall, policyFlags, probes, REMOVE } from "./support.ts";

const [PUBLIC, PRIVATE] = [LINKS.outside.node, LINKS.peer.node];
const wildcards = (...ports) => ports.map((port) => ({ protocol: "tcp", address: "::", port }));
const fromOutside = (expected, ...ports) => probes(expected, ["outside"], PUBLIC, ports);

describe("what nobody approved, by real packets", () => {
  let testbed = null;
  let node = null;
  beforeEach(async () => {
    testbed = await createTestbed();
    node = testbed.node;
  });
  afterEach(() => testbed.close());

  const found = async (...flags) =>
    reachFindings((await node.audit(...flags)).report).map(({ severity, port }) => `${severity} ${port}`);

  /** Listens as a program at `exe`, in a folder that only this node's own mounts hold. */
  async function listenAs(exe, sockets) {
    await node.sh(`mountpoint -q /usr/local/sbin || mount -t tmpfs programs /usr/local/sbin; cp ${PYTHON} ${exe}`);
    const argv = ["env", "PYTHONHOME=/usr", exe, ...ENDPOINT.slice(1), "listen", "listener"];
    const running = node.start(argv, { input: JSON.stringify(sockets) });
    await eventually(() => assert.equal(running.stdout, "listening\n", running.stderr), 30);
  }

  it("reports flannel's tunnel on a public address, and closes it to all but private neighbours", async () => {
    const tunnel = (address, more = "") =>
      `ip link add flannel.1 type vxlan id 1 dstport 8472 ${more}; ip address add ${address}/24 dev flannel.1; ip link set flannel.1 up`;
    await node.sh(tunnel("10.245.0.1"));
    await testbed.outside.sh(tunnel("10.245.0.2", `remote ${PUBLIC[0]}`));
    await testbed.peer.sh(tunnel("10.245.0.3", `remote ${PRIVATE[0]}`));
    await node.listen([{ protocol: "tcp", address: "10.245.0.1", port: 6379 }]);
    const throughTunnel = (expected, from) => probes(expected, [from], ["10.245.0.1"], [6379]);

    await assertAnswers(testbed, throughTunnel(true, "outside"));
    assert.deepEqual(await found(), ["warning 8472"]);
    const { rules } = await loadFirewall(node);
    await assertAnswers(testbed, [...throughTunnel(false, "outside"), ...throughTunnel(true, "peer")], rules);
    assert.deepEqual(await found(), []);
  });

  it("allows etcd only beside Kubernetes, and then not to the public", async () => {
    await listenAs(
      "/usr/local/sbin/etcd",
      [PUBLIC[0], PRIVATE[0]].map((address) => ({ protocol: "tcp", address, port: 2379 })),
    );
    const etcd = (expected, from, [address]) => probes(expected, [from], [address], [2379]);
    await assertAnswers(testbed, etcd(true, "outside", PUBLIC));
    assert.equal((await node.findings("unexpected-port/tcp/2379"))[0].severity, "critical");

    await listenAs("/usr/local/sbin/kubelet", wildcards(10250));
    assert.equal((await node.findings("scope-exceeded/tcp/2379"))[0].severity, "critical");
    const { rules } = await loadFirewall(node);
    await assertAnswers(testbed, [...etcd(false, "outside", PUBLIC), ...etcd(true, "peer", PRIVATE)], rules);
    assert.deepEqual(await found(), []);
  });

  it("does not open SSH to the world for a mistyped or expired entry", async () => {
    await listenAs("/usr/local/sbin/sshd", wildcards(22));
    await loadFirewall(node);
    await assertAnswers(testbed, fromOutside(true, 22));
    for (const slip of [{ owner: { exe: "/usr/bin/sshd" } }, { expires: "2020-01-01" }]) {
      await node.sh(REMOVE);
      const flags = policyFlags({ allow: [{ ports: 22, from: "10.77.0.0/24", ...slip }] });
      assert.deepEqual(await found(...flags), ["warning 22"]);
      const { rules } = await loadFirewall(node, ...flags);
      await assertAnswers(testbed, fromOutside(false, 22), rules);
    }
  });

  it("lets Redis in once its draft is reviewed, and not before", async () => {
    await node.listen(wildcards(6379, 7000));
    const draft = await node.output([PORTSCOPE, "learn"]);
    assert.deepEqual(await found("--policy", policyFile(draft)), ["critical 6379"]);
    await loadFirewall(node, "--policy", policyFile(draft));
    await assertAnswers(testbed, [...fromOutside(false, 6379), ...fromOutside(true, 7000)]);
    await loadFirewall(node, "--policy", policyFile(draft.replaceAll("Not yet approved", "A public cache")));
    await assertAnswers(testbed, fromOutside(true, 6379, 7000));
  });

  it("lets no database in by a wide range, though it starts later", async () => {
    await node.listen(wildcards(6379, 7000));
    const { rules } = await loadFirewall(node, ...policyFlags({ allow: [{ ports: "1-65535" }, { ports: 3306 }] }));
    await node.listen(wildcards(3306, 5432, 7001));
    await assertAnswers(testbed, [...fromOutside(false, 5432, 6379), ...fromOutside(true, 3306, 7000, 7001)], rules);
  });

  it("lets real kube-proxy's NodePort to a database in only for an exception that names it", async () => {
    const cluster = await startCluster(node);
    await testbed.pod.listen(wildcards(5432));
    await cluster.addService({ namespace: "shop", name: "web", nodePort: 30080 });
    await cluster.addService({ namespace: "shop", name: "db", nodePort: 30432, targetPort: 5432 });
    await cluster.startKubeProxy({ mode: "iptables", nodePortAddresses: ["0.0.0.0/0", "::/0"] });
    const under = (services) => [
      ...policyFlags({ nodePorts: { scope: ["any"], services } }),
      ...["--kubeconfig", cluster.adminKubeconfig, "--node-name", NODE_NAME],
    ];
    await assertAnswers(testbed, fromOutside(true, 30080, 30432));
    assert.deepEqual(
      (await node.findings("nodeport-", ...under([]))).map(({ port }) => port),
      [30432],
    );
    await loadFirewall(node, ...under([]));
    await assertAnswers(testbed, [...fromOutside(true, 30080), ...fromOutside(false, 30432)]);
    await loadFirewall(node, ...under([{ namespace: "shop", service: "db", scope: ["any"] }]));
    await assertAnswers(testbed, fromOutside(true, 30080, 30432));
  });
});
