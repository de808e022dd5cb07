import { type Profile, systemPods, TCP_AND_UDP, workloads } from "./profile.ts";

const SPEAKER = [...workloads(["metallb-system", "metallb"], "speaker"), ...workloads(["*"], "*metallb-speaker")];

const FRR = [
  ...workloads(["metallb-system", "metallb", "frr-k8s-system"], "frr-k8s*"),
  ...workloads(["*"], "*metallb-frr-k8s"),
];

export const metallb: Profile = {
  entries: [
    {
      ports: [7946],
      protocols: TCP_AND_UDP,
      owners: SPEAKER,
      bind: "address",
      reason: "MetalLB's member list",
      remedy: { summary: "Give the speaker the variable METALLB_ML_BIND_ADDR, taken from the field status.podIP." },
    },
    { ports: [7472, 9120, 9121], owners: SPEAKER, reason: "MetalLB's metrics" },
    { ports: [17472], owners: SPEAKER, bind: "loopback", reason: "MetalLB's health check" },
    // metallb/frr-k8s: charts/frr-k8s/values.yaml
    { ports: [9140, 9141], owners: FRR, reason: "frr-k8s's metrics, behind an authenticating proxy" },
    { ports: [19443], owners: FRR, reason: "frr-k8s's admission webhook" },
    { ports: [7572, 7573], owners: FRR, bind: "loopback", reason: "frr-k8s's metrics, which ask for no credentials" },
  ],
};

export const INGRESS_NGINX = workloads(["*"], "*ingress-nginx-controller*", "*nginx-ingress-controller");

/** 442, which SSL passthrough opens, is left out on purpose. */
export const ingressNginx: Profile = {
  entries: [
    { ports: [80, 443], owners: INGRESS_NGINX, asHostPort: true, reason: "ingress-nginx" },
    { ports: [8181], owners: INGRESS_NGINX, reason: "ingress-nginx's default backend" },
    { ports: [8443], owners: INGRESS_NGINX, reason: "ingress-nginx's admission webhook" },
    { ports: [10254], owners: INGRESS_NGINX, reason: "ingress-nginx's health check and metrics" },
    { ports: [[10245, 10247]], owners: INGRESS_NGINX, bind: "loopback", reason: "ingress-nginx's control ports" },
  ],
};

/** The default of --prometheusHTTPServer in kube-vip/kube-vip. */
export const kubeVip: Profile = {
  entries: [{ ports: [2112], owners: systemPods("kube-vip", "kube-vip-ds"), reason: "kube-vip's metrics" }],
};

const NODE_CACHE = systemPods("node-local-dns", "nodelocaldns");

/**
 * kubernetes/kubernetes: cluster/addons/dns/nodelocaldns/nodelocaldns.yaml. 9353 is node-cache's default for
 * -metrics-listen-address, and 9254 is Kubespray's nodelocaldns_health_port.
 */
export const nodeLocalDns: Profile = {
  entries: [
    { ports: [53], protocols: TCP_AND_UDP, owners: NODE_CACHE, bind: "address", reason: "NodeLocal DNS" },
    { ports: [8080, 9254], owners: NODE_CACHE, bind: "address", reason: "NodeLocal DNS's health check" },
    { ports: [9253, 9353], owners: NODE_CACHE, reason: "NodeLocal DNS's metrics" },
  ],
};
