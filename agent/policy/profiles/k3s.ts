import { FLANNEL_TUNNELS } from "./networks.ts";
import {
  NODEPORT_RANGE,
  type Profile,
  type ProfileEntry,
  programs,
  UNPRIVILEGED_PORTS,
  units,
  workloads,
} from "./profile.ts";

/** One program holds every component, and unpacks itself before it runs. */
const UNPACKED = "/var/lib/rancher/k3s/data/*/bin/*";
const K3S = [...units("k3s", "k3s-*"), ...programs("k3s"), { exe: UNPACKED, namespace: "" }];

function onLoopback(port: number, reason: string, setting: string): ProfileEntry {
  const remedy = { summary: "Set this in /etc/rancher/k3s/config.yaml, and restart k3s:", line: setting };
  return { ports: [port], owners: K3S, bind: "loopback", reason, remedy };
}

export const k3s: Profile = {
  entries: [
    { ports: [6443], owners: K3S, reason: "k3s supervisor and API server" },
    { ports: [10250], owners: K3S, reason: "Kubelet API" },
    { ports: [5001], owners: K3S, reason: "The embedded registry's peers" },
    { ports: [2379, 2380], owners: K3S, bind: "address", keptPrivate: true, reason: "etcd's clients and peers" },
    { ports: [NODEPORT_RANGE], owners: K3S, reason: "A Service's healthCheckNodePort" },
    {
      ports: [UNPRIVILEGED_PORTS],
      owners: [{ exe: UNPACKED, service: "*" }],
      reason: "A Service's healthCheckNodePort",
    },
    {
      ports: [80, 443],
      owners: [...workloads(["kube-system"], "svclb-traefik*"), { namespace: "kube-system", service: "traefik" }],
      asHostPort: true,
      reason: "The bundled Traefik ingress",
    },
    ...FLANNEL_TUNNELS,
    { ports: [2382, 6444, 10010, 10248, 10256, 10258], owners: K3S, bind: "loopback", reason: "Internal to k3s" },
    onLoopback(2381, "etcd's metrics, which ask for no credentials", "etcd-expose-metrics: false"),
    onLoopback(
      10249,
      "kube-proxy's metrics (CIS Kubernetes Benchmark 4.3.1)",
      'kube-proxy-arg: ["metrics-bind-address=127.0.0.1"]',
    ),
    onLoopback(
      10257,
      "The controller manager's metrics (CIS Kubernetes Benchmark 1.3.7)",
      'kube-controller-manager-arg: ["bind-address=127.0.0.1"]',
    ),
    onLoopback(
      10259,
      "The scheduler's metrics (CIS Kubernetes Benchmark 1.4.2)",
      'kube-scheduler-arg: ["bind-address=127.0.0.1"]',
    ),
  ],
};
