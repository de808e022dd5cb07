export const PROFILE_NAMES = [
  "base",
  "portscope",
  "kubeadm",
  "k3s",
  "openshift",
  "calico",
  "cilium",
  "flannel",
  "metallb",
  "ingress-nginx",
  "node-exporter",
] as const;

export type ProfileName = (typeof PROFILE_NAMES)[number];
