// Calico has no setting for where NodePorts answer, and netfilter never sees them. Its own policies close them.
import { setting } from "../../fixes/steps.ts";
import { dropsBeyondScope } from "../nodeport-drops.ts";
import { reviveAgent, type ServiceProxy } from "../proxy.ts";
import { bypassesOf } from "./bypasses.ts";
import { preDnatStep } from "./pre-dnat.ts";

const UNWALKED = setting(
  "Calico's eBPF data plane serves NodePorts here, and ignores kube-proxy's settings. Limit them with a GlobalNetworkPolicy that has preDNAT and applyOnForward set, on this node's HostEndpoint. A first HostEndpoint denies all else that no policy or profile allows.",
);
const REVIVE = reviveAgent("Felix", "maps", "calico-node", "k8s-app=calico-node");

export const calico: ServiceProxy = {
  name: "calico",
  firewallCloses: "none",
  // kube-proxy's ConfigMap often outlives the move to eBPF, and then means nothing.
  setting: { from: "calico", title: "Calico", always: [], read: () => undefined },
  skipsLoopback: true,
  narrow: () => [UNWALKED],
  narrowByRule(scope, approved, input) {
    const { drops, narrowed } = dropsBeyondScope(scope, approved, input);
    return [preDnatStep(drops, narrowed, input)];
  },
  closeByPolicy: preDnatStep,
  policyBypasses: bypassesOf,
  // A hostPort is a rule of the portmap plugin's.
  revive: ({ kind }, { proxy }) => (proxy.isPlaneRead && kind !== "hostport" ? REVIVE : undefined),
};
