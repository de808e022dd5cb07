export const IMAGE = "localhost/portscope:test";
const BASE_IMAGE = "localhost/base:test";

/** As kubeadm runs it: a privileged pod on the host's network. Our image has the iptables and ipset that it needs. */
export function kubeProxyDaemonSet(settings) {
  const labels = { "k8s-app": "kube-proxy" };
  const mounts = {
    "/usr/local/bin/kube-proxy": { hostPath: { path: "/usr/bin/kube-proxy" } },
    "/etc/kubernetes": { hostPath: { path: "/etc/kubernetes" } },
    "/lib/modules": { hostPath: { path: "/lib/modules" } },
    "/var/lib/kube-proxy": { configMap: { name: "kube-proxy" } },
  };
  const container = {
    name: "kube-proxy",
    image: IMAGE,
    command: ["/usr/local/bin/kube-proxy", "--config=/var/lib/kube-proxy/config.conf"],
    securityContext: { privileged: true, runAsUser: 0 },
    volumeMounts: Object.keys(mounts).map((mountPath, index) => ({ name: `v${index}`, mountPath, readOnly: true })),
  };
  return {
    apiVersion: "apps/v1",
    kind: "DaemonSet",
    metadata: { namespace: "kube-system", name: "kube-proxy", labels },
    spec: {
      selector: { matchLabels: labels },
      template: {
        // A change here is what restarts it.
        metadata: { labels, annotations: { settings: JSON.stringify(settings) } },
        spec: {
          hostNetwork: true,
          tolerations: [{ operator: "Exists" }],
          containers: [container],
          volumes: Object.values(mounts).map((source, index) => ({ name: `v${index}`, ...source })),
        },
      },
    },
  };
}

/** A pod that answers TCP and UDP on `port`. */
export function echoPod(name, port, { hostNetwork = false, hostPort = undefined } = {}) {
  const program = `
    require("net").createServer((client) => client.destroy()).listen(${port});
    const udp = require("dgram").createSocket("udp6", (data, from) => udp.send(data, from.port, from.address));
    ${hostNetwork ? "" : `udp.bind(${port});`}`;
  const container = {
    name: "echo",
    image: BASE_IMAGE,
    command: ["node", "-e", program],
    ports: [{ containerPort: port, hostPort }],
    readinessProbe: { tcpSocket: { port }, periodSeconds: 3, timeoutSeconds: 30, failureThreshold: 100 },
  };
  return {
    apiVersion: "v1",
    kind: "Pod",
    metadata: { namespace: "default", name, labels: { app: name } },
    spec: { hostNetwork, automountServiceAccountToken: false, containers: [container] },
  };
}

/** A dual-stack NodePort Service in front of the pod named `app`. */
export function nodePortService(name, app, protocol, nodePort, spec = {}) {
  return {
    apiVersion: "v1",
    kind: "Service",
    metadata: { namespace: "default", name },
    spec: {
      type: "NodePort",
      ipFamilyPolicy: "RequireDualStack",
      selector: { app },
      ports: [{ protocol, port: 80, targetPort: 8080, nodePort }],
      ...spec,
    },
  };
}
