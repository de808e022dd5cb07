import assert from "node:assert/strict";
import { join } from "node:path";
import { scratch } from "../../support/scratch.ts";
import { startControlPlane } from "./cluster/control-plane.ts";
import { startKubeProxy } from "./cluster/kube-proxy.ts";
import { NODE_NAME, namespaceObject, nodeObject, serviceObjects } from "./cluster/objects.ts";
import { startServer } from "./cluster/server.ts";
import { tool } from "./tools.ts";

export { NODE_NAME };

const POD_CREDENTIALS = "/var/run/secrets/kubernetes.io/serviceaccount";

function writeKubeconfig(cluster, user) {
  const config = {
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name: "lab", cluster }],
    users: [{ name: "lab", user }],
    contexts: [{ name: "lab", context: { cluster: "lab", user: "lab" } }],
    "current-context": "lab",
  };
  return join(scratch({ kubeconfig: JSON.stringify(config) }), "kubeconfig");
}

/**
 * A real control plane on a testbed's `node`, which it knows as the Node `node-a`. It all ends when the host closes.
 * `version` is "1.34" or "1.23". `address` is where the API server listens: 127.0.0.1, or eth1's 10.77.0.10.
 * Turn `registerNode` off when a kubelet will make the Node.
 */
export async function startCluster(
  node,
  { version = "1.34", address = "127.0.0.1", apiServerFlags = [], nodeLabels = {}, registerNode = true } = {},
) {
  const controlPlane = await startControlPlane(node, { version, address, apiServerFlags });
  const { url, caFile } = controlPlane;
  const kubeconfig = (user, overrides = {}) =>
    writeKubeconfig({ server: url, "certificate-authority": caFile, ...overrides }, user);
  const adminKubeconfig = kubeconfig({ token: controlPlane.adminToken });
  const clusterTool = (name) => tool(`kubernetes-${version}`, name);
  const kubectl = [clusterTool("kubectl"), `--kubeconfig=${adminKubeconfig}`, `--cache-dir=${scratch()}`];

  const cluster = {
    ...controlPlane,
    node,
    tool: clusterTool,
    adminKubeconfig,

    /** The path of a new kubeconfig for a `user` entry, such as `{ token }`. `overrides` change its cluster entry. */
    kubeconfig,

    /** The output of kubectl, run as the administrator. It must succeed. */
    kubectl: (args, input = "") => node.output([...kubectl, ...args], { input }),

    /** The same, as `{ code, stdout, stderr }`. It may fail. */
    tryKubectl: (args, input = "") => node.run([...kubectl, ...args], { input }),

    get: async (...args) => JSON.parse(await cluster.kubectl(["get", ...args, "--output=json"])),

    apply: (...items) =>
      cluster.kubectl(
        ["apply", "--server-side", "--force-conflicts", "--validate=false", "--filename=-"],
        JSON.stringify({ apiVersion: "v1", kind: "List", items }),
      ),

    /** Replaces the status of the object at an API `path`, which `apply` cannot do. */
    async setStatus(path, status) {
      const object = JSON.parse(await cluster.kubectl(["get", "--raw", path]));
      await cluster.kubectl(
        ["replace", "--raw", `${path}/status`, "--filename=-"],
        JSON.stringify({ ...object, status }),
      );
    },

    /** Takes the options of `serviceObjects`, and `loadBalancer`: the addresses that a cloud would assign. */
    async addService({ namespace = "default", loadBalancer = undefined, spec = {}, ...options }) {
      const type = loadBalancer && { type: "LoadBalancer" };
      const objects = serviceObjects({ ...options, namespace, spec: { ...type, ...spec } });
      await cluster.apply(namespaceObject(namespace), ...objects);
      if (!loadBalancer) return;
      await cluster.setStatus(`/api/v1/namespaces/${namespace}/services/${options.name}`, {
        loadBalancer: { ingress: loadBalancer.map((ip) => ({ ip })) },
      });
    },

    deleteService: (namespace, name) =>
      cluster.kubectl([
        ...["delete", `--namespace=${namespace}`, `service/${name}`],
        ...[`endpointslice/${name}-ipv4`, `endpointslice/${name}-ipv6`],
      ]),

    /** A new token of a ServiceAccount. With a `boundObjectRef`, deleting that Secret or Pod revokes it. */
    async token(namespace, name, boundObjectRef = undefined) {
      const request = { apiVersion: "authentication.k8s.io/v1", kind: "TokenRequest", spec: { boundObjectRef } };
      const path = `/api/v1/namespaces/${namespace}/serviceaccounts/${name}/token`;
      const reply = await cluster.kubectl(["create", "--raw", path, "--filename=-"], JSON.stringify(request));
      return JSON.parse(reply).status.token;
    },

    /** Puts `token` where a pod finds it, in the node's private /run, and gives a pod's environment. Call it again to rotate. */
    async mountToken(token) {
      await node.sh(
        `mkdir -p ${POD_CREDENTIALS}; cd ${POD_CREDENTIALS}; cp '${caFile}' ca.crt; cat >token.new; mv token.new token`,
        token,
      );
      return { KUBERNETES_SERVICE_HOST: address, KUBERNETES_SERVICE_PORT: "6443" };
    },

    /** See cluster/kube-proxy.ts. As in `startKubeProxy({ mode: "nftables", nodePortAddresses: ["primary"] })`. */
    startKubeProxy: (settings = {}, options = {}) => startKubeProxy(cluster, settings, options),

    /** Each acts under its own ServiceAccount, as in a real cluster: an administrator passes every admission policy. */
    startControllers: (controllers) =>
      startServer(
        node,
        [
          clusterTool("kube-controller-manager"),
          `--kubeconfig=${adminKubeconfig}`,
          `--controllers=${controllers.join(",")}`,
          `--root-ca-file=${caFile}`,
          `--service-account-private-key-file=${controlPlane.signingKeyFile}`,
          "--use-service-account-credentials",
          "--leader-elect=false",
          "--secure-port=0",
        ],
        (running) => assert.match(running.stderr, /Caches are synced/),
      ),

    startDaemonSetController: () => cluster.startControllers(["daemonset"]),
  };
  if (registerNode) {
    const object = JSON.stringify(nodeObject(NODE_NAME, nodeLabels));
    await cluster.kubectl(["create", "--validate=false", "--filename=-"], object);
  }
  return cluster;
}
