import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { storedReportSchema } from "../../../agent/report/schema.ts";
import { scrapeToken, VOLUME_CONTROLLERS } from "../../lab/deploy/pod.ts";
import { kubeProxyConfig, kubeProxyConfigMap } from "../../lab/support/cluster/objects.ts";
import { startServer } from "../../lab/support/cluster/server.ts";
import { startCluster } from "../../lab/support/cluster.ts";
import { PROJECT } from "../../support/processes.ts";
import { stringify } from "../../support/yaml.ts";
import { bootGuest, createNeighbours, LINKS, patiently } from "./guest.ts";
import { IMAGE, kubeProxyDaemonSet } from "./workloads.ts";

const CONTROLLERS = ["daemonset", "serviceaccount", "endpointslice", ...VOLUME_CONTROLLERS];
const SERVE_URL = `http://${LINKS.eth1.guest[0]}:10710`;

/** The control plane runs on the neighbour on eth1, where it is not emulated. */
async function startControlPlane(host) {
  const cluster = await startCluster(host, { address: LINKS.eth1.neighbour[0] });
  await cluster.startControllers(CONTROLLERS);
  // For `kubectl exec`, the API server comes to the kubelet under the name in its certificate.
  const role = ["--clusterrole=system:kubelet-api-admin", "--user=kubernetes.default.svc"];
  await cluster.kubectl(["create", "clusterrolebinding", "kubelet-client", ...role]);
  const scheduler = [cluster.tool("kube-scheduler"), `--kubeconfig=${cluster.adminKubeconfig}`];
  await startServer(host, [...scheduler, "--leader-elect=false", "--secure-port=0"], () => {});
  return cluster;
}

async function join(guest, cluster) {
  const ca = readFileSync(cluster.caFile);
  const embedded = { "certificate-authority": undefined, "certificate-authority-data": ca.toString("base64") };
  const kubeconfig = readFileSync(cluster.kubeconfig({ token: cluster.adminToken }, embedded), "utf8");
  await guest.write("/etc/kubernetes/ca.crt", ca);
  await guest.write("/etc/kubernetes/kubelet.conf", kubeconfig);
  await guest.sh("join-cluster");
}

/** The project's manifest, with nothing changed but the image's name. */
function manifest() {
  const original = readFileSync(`${PROJECT}daemonset.yaml`, "utf8");
  return original.replace(/^( +image: ).*$/gm, `$1${IMAGE}`);
}

/** A guest that has joined a cluster of its own, with kube-proxy in IPVS mode and portscope's DaemonSet applied. */
async function startNode(security) {
  const neighbours = await createNeighbours();
  const disks = ["files.tar", "images.tar"].map((name) => `${process.env.PORTSCOPE_VM_PAYLOAD}/${name}`);
  const [guest, cluster] = await Promise.all([
    bootGuest(neighbours, security, disks),
    startControlPlane(neighbours.eth1),
  ]);
  const node = describeNode({ guest, cluster, neighbours });
  await node.configureKubeProxy({});
  await cluster.kubectl(["apply", "--filename=-"], manifest());
  await join(guest, cluster);
  return node;
}

function describeNode({ guest, cluster, neighbours }) {
  const node = {
    guest,
    cluster,
    neighbours,

    /** The namespace's one pod whose name starts with `prefix`, once it is Ready. */
    readyPod: (namespace, prefix) =>
      patiently(async () => {
        const { items } = await cluster.get("pods", `--namespace=${namespace}`);
        const pods = items.filter(({ metadata }) => metadata.name.startsWith(prefix));
        const isReady = pods[0]?.status.conditions?.some(({ type, status }) => type === "Ready" && status === "True");
        assert.ok(pods.length === 1 && isReady, `${prefix} is not Ready: ${stringify(pods.map((pod) => pod.status))}`);
        return pods[0];
      }),

    /** Rolls kube-proxy out with these settings. */
    configureKubeProxy(settings) {
      const clientConnection = { kubeconfig: "/etc/kubernetes/kubelet.conf" };
      const configMap = kubeProxyConfigMap(kubeProxyConfig({ mode: "ipvs", clientConnection, ...settings }));
      return cluster.apply(configMap, kubeProxyDaemonSet(settings));
    },

    /** What the neighbour on eth1 gets from the DaemonSet's `path`, with these flags to curl. */
    get: (path, ...flags) =>
      neighbours.eth1.output(["curl", "-fsS", "--noproxy", "*", "--max-time", "60", ...flags, SERVE_URL + path]),

    /** A scrape with the token. */
    metrics: async () => node.get("/metrics", "--oauth2-bearer", await scrapeToken(cluster)),

    /** The DaemonSet's report, from a scan that began after this call. */
    async report() {
      const read = async () =>
        storedReportSchema.parse(
          JSON.parse(await guest.sh("cat /var/lib/kubelet/pods/*/volumes/*empty-dir/report/report.json")),
        );
      const { scans } = (await patiently(read)).agent;
      return patiently(async () => {
        const report = await read();
        assert.ok(report.agent.scans >= scans + 2, "the agent has stopped scanning");
        return report;
      });
    },

    /** The SELinux context or AppArmor profile of the process that scans, as the kernel gives it. */
    async agentLabel() {
      const label = await guest.sh("ps -o label:200= -p $(pgrep --full 'output-file=/run/[p]ortscope/report.json')");
      return label.trim();
    },

    /** Every AVC denial since boot, less those of the two domains that the guest makes permissive. */
    denials: async () =>
      (await guest.sh("dmesg"))
        .split("\n")
        .filter((line) => /avc: +denied/.test(line) && !/scontext=\S+:(dockerd_t|kubelet_t):/.test(line)),

    /** What to look at after a failure. */
    async diagnostics() {
      const events = await cluster.tryKubectl(["get", "pods,events", "--all-namespaces"]);
      const logs = await guest.run(
        "tail -n 20 /var/log/pods/*/*/*.log; journalctl --no-pager -n 40; dmesg | tail -n 20",
      );
      return [events.stdout, logs.stdout, logs.stderr].join("\n");
    },

    close: () => Promise.all([guest.close(), ...Object.values(neighbours).map((host) => host.close())]),
  };
  return node;
}

/** Gives the enclosing `describe` a node of its own. Its fields are there once the tests run. */
export function useNode(security) {
  const node = {};
  let hasFailed = false;
  before(async () => Object.assign(node, await startNode(security)));
  afterEach(async function () {
    if (this.currentTest.state !== "failed" || hasFailed) return;
    hasFailed = true;
    console.error(await node.diagnostics());
  });
  after(() => node.close?.());
  return node;
}
