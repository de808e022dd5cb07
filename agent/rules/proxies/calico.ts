import { cautions } from "../fixes/cautions.ts";
import { cautioned, setting } from "../fixes/steps.ts";
import { kubeProxy } from "./kube-proxy/proxy.ts";
import type { ServiceProxy } from "./proxy.ts";

const PRE_DNAT_POLICY = setting(
  "Calico's eBPF data plane serves NodePorts here, and ignores kube-proxy's settings. Limit them with a GlobalNetworkPolicy that has preDNAT and applyOnForward set, on this node's HostEndpoint.",
);

export const calico: ServiceProxy = {
  name: "calico",
  firewallCloses: "some",
  // It has none of its own. One that kube-proxy left behind still says what was meant.
  setting: kubeProxy.setting,
  narrow: (_scope, approved) => [cautioned(cautions([], approved), PRE_DNAT_POLICY)],
};
