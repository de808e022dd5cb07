import type { Facts } from "../../../collectors/facts.ts";
import type { Allowance } from "../approvals.ts";
import type { Policy } from "../policy.ts";
import { ingressNginx, kubeVip, metallb, nodeLocalDns } from "./add-ons.ts";
import { aks, eks, gke } from "./clouds.ts";
import { k0s, kind, kubespray, microk8s, minikube, rke2, talos } from "./distributions.ts";
import { base, nodeExporter, portscope } from "./host.ts";
import { k3s } from "./k3s.ts";
import { kubeadm } from "./kubeadm.ts";
import { calico, cilium, flannel, kubeRouter } from "./networks.ts";
import { openshift } from "./openshift.ts";
import type { Profile, ProfileEntry } from "./profile.ts";
import { signReader } from "./signs.ts";

/** The first entry that matches a port is the one reported, so a distribution comes before kubeadm. */
const PROFILES = {
  base,
  portscope,
  eks,
  gke,
  aks,
  rke2,
  k0s,
  talos,
  microk8s,
  minikube,
  kind,
  kubespray,
  kubeadm,
  openshift,
  calico,
  cilium,
  flannel,
  k3s,
  "kube-router": kubeRouter,
  metallb,
  "kube-vip": kubeVip,
  "node-local-dns": nodeLocalDns,
  "ingress-nginx": ingressNginx,
  "node-exporter": nodeExporter,
} satisfies Record<string, Profile>;

export type ProfileName = keyof typeof PROFILES;
export const PROFILE_NAMES = Object.keys(PROFILES).sort() as ProfileName[];

const LOOPBACK_ONLY = ["loopback"];
const PRIVATE_ADDRESSES = ["loopback", "private"];
const PRIVATE_SOURCES = ["private"];

/**
 * The entries of the chosen profiles. One that is named applies whole. Under `auto`, an entry's owner is the evidence
 * for it, unless it or its profile asks for more.
 */
export function profileAllowances(chosen: Policy["profiles"], facts: Facts): Allowance[] {
  const isShown = signReader(facts);
  return Object.entries(PROFILES).flatMap(([name, { evidence, entries }]) => {
    if (chosen.some((wanted) => wanted === name)) return entries.flatMap((entry) => allowancesOf(entry, name));
    if (!chosen.includes("auto") || !isShown(evidence)) return [];
    return entries.filter((entry) => isShown(entry.evidence)).flatMap((entry) => allowancesOf(entry, name));
  });
}

function allowancesOf(
  {
    ports,
    protocols = ["tcp"],
    owners,
    bind,
    keptPrivate,
    reason,
    remedy,
    addresses,
    leadsTo,
    asHostPort,
    shippedWideBy,
  }: ProfileEntry,
  name: string,
): Allowance[] {
  const allowance: Allowance = {
    source: `profile ${name}`,
    ports: ports.map((port) => (typeof port === "number" ? [port, port] : port)),
    protocols,
    scope: bind === "loopback" ? LOOPBACK_ONLY : addresses,
    reason,
    stock: { owners, bind, keptPrivate, remedy, leadsTo, asHostPort, shippedWideBy },
  };
  if (!keptPrivate) return [allowance];
  // Entries add up: anyone on a private address, and private sources on any.
  return [
    { ...allowance, scope: PRIVATE_ADDRESSES },
    { ...allowance, from: PRIVATE_SOURCES },
  ];
}
