import { setting } from "../fixes/steps.ts";
import { kubeProxy } from "./kube-proxy/proxy.ts";
import type { ServiceProxy } from "./proxy.ts";

const PRE_DNAT_POLICY = setting(
  "Calico's eBPF data plane serves NodePorts here, and ignores kube-proxy's settings. Limit them with a GlobalNetworkPolicy that has preDNAT and applyOnForward set, on this node's HostEndpoint.",
);

export const calico: ServiceProxy = {
  name: "calico",
  firewallCloses: "some",
  setting: kubeProxy.setting,
  narrow: () => [PRE_DNAT_POLICY],
};
