import type { OwnerPattern } from "../policy.ts";
import {
  type Evidence,
  NODEPORT_RANGE,
  type Profile,
  type ProfileEntry,
  programs,
  type Remedy,
  serviceHealthChecks,
  systemPods,
  units,
} from "./profile.ts";

/** As a pod of kube-system, or as a plain service of the host. */
function component(name: string): OwnerPattern[] {
  return [...systemPods(name), ...programs(name), ...units(name)];
}

function inManifest(name: string, line: string): Remedy {
  return { summary: `Set this in /etc/kubernetes/manifests/${name}.yaml, and the kubelet restarts the pod:`, line };
}

const KUBELET = [...programs("kubelet"), ...units("kubelet")];
const KUBE_PROXY = component("kube-proxy");
const ETCD = component("etcd");

/** Much else keeps its data in etcd, so an etcd does not show that this is Kubernetes. */
const KUBERNETES: Evidence = {
  labels: ["kubernetes.io/hostname"],
  owners: [...KUBELET, ...KUBE_PROXY, ...component("kube-apiserver"), { namespace: "kube-system" }],
};

const ETCD_PORTS: Omit<ProfileEntry, "owners"> = {
  ports: [2379, 2380],
  bind: "address",
  keptPrivate: true,
  reason: "etcd's clients and peers",
  remedy: {
    summary:
      "In /etc/kubernetes/manifests/etcd.yaml, put the node's own address in place of the wildcard in --listen-client-urls and --listen-peer-urls.",
  },
};

export const PROXY_METRICS: ProfileEntry = {
  ports: [10249],
  owners: KUBE_PROXY,
  bind: "loopback",
  reason: "kube-proxy's metrics (CIS Kubernetes Benchmark 4.3.1)",
  remedy: {
    summary: "Set this in kube-proxy's configuration, and restart kube-proxy:",
    line: "metricsBindAddress: 127.0.0.1:10249",
  },
};

/** For a distribution that keeps kube-proxy's settings in a place of its own. */
export function proxyMetricsIn(place: string): ProfileEntry {
  const summary = `Set this in ${place}, and restart kube-proxy:`;
  return { ...PROXY_METRICS, remedy: { ...PROXY_METRICS.remedy, summary } };
}

export const CONTROLLER_METRICS: ProfileEntry = {
  ports: [10257],
  owners: component("kube-controller-manager"),
  bind: "loopback",
  reason: "The controller manager's metrics (CIS Kubernetes Benchmark 1.3.7)",
  remedy: inManifest("kube-controller-manager", "--bind-address=127.0.0.1"),
};

export const SCHEDULER_METRICS: ProfileEntry = {
  ports: [10259],
  owners: component("kube-scheduler"),
  bind: "loopback",
  reason: "The scheduler's metrics (CIS Kubernetes Benchmark 1.4.2)",
  remedy: inManifest("kube-scheduler", "--bind-address=127.0.0.1"),
};

export const kubeadm: Profile = {
  entries: [
    { ports: [6443], owners: component("kube-apiserver"), reason: "Kubernetes API server" },
    { ports: [10250], owners: KUBELET, reason: "Kubelet API" },
    { ports: [10256], owners: KUBE_PROXY, reason: "kube-proxy's health check" },
    { ports: [NODEPORT_RANGE], owners: KUBE_PROXY, reason: "A Service's healthCheckNodePort" },
    serviceHealthChecks("kube-proxy"),
    { ...ETCD_PORTS, owners: systemPods("etcd") },
    { ...ETCD_PORTS, owners: [...programs("etcd"), ...units("etcd")], evidence: KUBERNETES },
    {
      ports: [2381],
      owners: ETCD,
      bind: "loopback",
      reason: "etcd's metrics, which ask for no credentials",
      remedy: inManifest("etcd", "--listen-metrics-urls=http://127.0.0.1:2381"),
    },
    {
      ports: [10248],
      owners: KUBELET,
      bind: "loopback",
      reason: "The kubelet's health check",
      remedy: {
        summary: "Set this in /var/lib/kubelet/config.yaml, and restart the kubelet:",
        line: "healthzBindAddress: 127.0.0.1",
      },
    },
    PROXY_METRICS,
    CONTROLLER_METRICS,
    SCHEDULER_METRICS,
  ],
};
