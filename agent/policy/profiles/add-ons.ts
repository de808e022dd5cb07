import { type Profile, TCP_AND_UDP, workloads } from "./profile.ts";

const SPEAKER = [...workloads(["metallb-system", "metallb"], "speaker"), ...workloads(["*"], "*metallb-speaker")];

export const metallb: Profile = {
  entries: [
    {
      ports: [7946],
      protocols: TCP_AND_UDP,
      owners: SPEAKER,
      bind: "address",
      reason: "MetalLB's member list",
      remedy: "Give the speaker the variable METALLB_ML_BIND_ADDR, taken from the field status.podIP.",
    },
    { ports: [7472, 9120], owners: SPEAKER, reason: "MetalLB's metrics" },
    { ports: [17472], owners: SPEAKER, bind: "loopback", reason: "MetalLB's health check" },
  ],
};

export const INGRESS_NGINX = workloads(["*"], "*ingress-nginx-controller*", "*nginx-ingress-controller");

/** 442, which SSL passthrough opens, is left out on purpose. */
export const ingressNginx: Profile = {
  entries: [
    { ports: [80, 443], owners: INGRESS_NGINX, reason: "ingress-nginx" },
    { ports: [8181], owners: INGRESS_NGINX, reason: "ingress-nginx's default backend" },
    { ports: [8443], owners: INGRESS_NGINX, reason: "ingress-nginx's admission webhook" },
    { ports: [10254], owners: INGRESS_NGINX, reason: "ingress-nginx's health check and metrics" },
    { ports: [[10245, 10247]], owners: INGRESS_NGINX, bind: "loopback", reason: "ingress-nginx's control ports" },
  ],
};
