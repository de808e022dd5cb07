import {
  hostPrograms,
  NODEPORT_RANGE,
  overlay,
  type Profile,
  type ProfileEntry,
  serviceHealthChecks,
  systemPods,
  tunnel,
  UDP,
  units,
  workloads,
} from "./profile.ts";

const CALICO_NAMESPACES = ["kube-system", "calico-system"];
const CALICO_NODE = workloads(CALICO_NAMESPACES, "calico-node", "canal");

export const calico: Profile = {
  entries: [
    { ports: [179], owners: CALICO_NODE, reason: "Calico's BGP" },
    {
      ports: [5473],
      owners: workloads(CALICO_NAMESPACES, "calico-typha"),
      keptPrivate: true,
      reason: "Calico's Typha",
    },
    {
      ports: [10256],
      owners: CALICO_NODE,
      reason: "Felix's health check for load balancers, in place of kube-proxy's",
    },
    serviceHealthChecks("calico-node"),
    overlay(4789, "Calico's VXLAN tunnel", "vxlan*.calico"),
    tunnel(51820, "Calico's WireGuard tunnel", "wireguard.cali"),
    tunnel(51821, "Calico's WireGuard tunnel", "wg-v6.cali"),
    {
      ports: [9099],
      owners: CALICO_NODE,
      bind: "loopback",
      reason: "Felix's health check",
      remedy: {
        summary: "Set this in the FelixConfiguration, and remove FELIX_HEALTHHOST from calico-node:",
        line: "healthHost: localhost",
      },
    },
  ],
};

const CILIUM_NAMESPACES = ["kube-system", "cilium", "cilium-system"];
const CILIUM_AGENT = workloads(CILIUM_NAMESPACES, "cilium");
const CILIUM_PARTS = workloads(CILIUM_NAMESPACES, "cilium", "cilium-envoy", "cilium-operator");

/** cilium/cilium: Documentation/operations/system_requirements.rst */
export const cilium: Profile = {
  entries: [
    { ports: [4240], owners: CILIUM_AGENT, reason: "Cilium's health checks between nodes" },
    { ports: [4244], owners: CILIUM_AGENT, reason: "Hubble" },
    { ports: [4250], owners: CILIUM_AGENT, reason: "Cilium's mutual authentication" },
    { ports: [[9962, 9965]], owners: CILIUM_PARTS, reason: "Cilium's and Hubble's metrics" },
    { ports: [NODEPORT_RANGE], owners: CILIUM_AGENT, reason: "A Service's healthCheckNodePort" },
    serviceHealthChecks("cilium-agent"),
    overlay(8472, "Cilium's VXLAN tunnel", "cilium_vxlan"),
    overlay(6081, "Cilium's Geneve tunnel", "cilium_geneve"),
    tunnel(51871, "Cilium's WireGuard tunnel", "cilium_wg*"),
    {
      ports: [4251, [6060, 6062], 9234, 9878, 9879, 9890, 9891, 9901],
      owners: CILIUM_PARTS,
      bind: "loopback",
      reason: "Cilium's health, debugging and admin ports",
    },
  ],
};

export const FLANNEL_TUNNELS: readonly ProfileEntry[] = [
  overlay(8472, "Flannel's VXLAN tunnel", "flannel.*", "flannel-v6.*"),
  tunnel(51820, "Flannel's WireGuard tunnel", "flannel-wg"),
  tunnel(51821, "Flannel's WireGuard tunnel", "flannel-wg-v6"),
];

export const flannel: Profile = {
  entries: [
    ...FLANNEL_TUNNELS,
    overlay(4789, "Flannel's VXLAN tunnel, on the port that Talos and RKE2 give it", "flannel.*", "flannel-v6.*"),
    {
      ports: [8285],
      protocols: UDP,
      owners: [
        ...workloads(["kube-flannel", "kube-system"], "kube-flannel*"),
        ...hostPrograms("flanneld"),
        ...units("flanneld"),
      ],
      keptPrivate: true,
      reason: "Flannel's UDP backend",
    },
  ],
};

const KUBE_ROUTER = systemPods("kube-router");

/** cloudnativelabs/kube-router: daemonset/kubeadm-kuberouter.yaml; k0sproject/k0s: docs/networking.md */
export const kubeRouter: Profile = {
  entries: [
    { ports: [179], owners: KUBE_ROUTER, reason: "kube-router's BGP" },
    { ports: [20244], owners: KUBE_ROUTER, reason: "kube-router's health check" },
    // The port that k0s gives it, in pkg/apis/k0s/v1beta1/kuberouter.go.
    { ports: [8080], owners: KUBE_ROUTER, reason: "kube-router's metrics" },
  ],
};
