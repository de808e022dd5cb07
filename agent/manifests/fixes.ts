// A finding's fix, where the port is not open yet: a change to the manifest, or else to the policy.
import { type Fix, setting, steps } from "../rules/fixes/steps.ts";
import type { PlannedOpening } from "./model.ts";

function change({ kind, isLoadBalancer, addresses }: PlannedOpening): string {
  switch (kind) {
    case "nodeport":
      return isLoadBalancer
        ? "If the load balancer reaches the pods without a NodePort, set allocateLoadBalancerNodePorts: false and give no nodePort."
        : "If no other machine needs the Service, give it the type ClusterIP. Where NodePorts answer is one setting for every Service: kube-proxy's nodePortAddresses.";
    case "service":
      if (!isLoadBalancer) return "Remove the address from externalIPs.";
      return `Give the Service the type ClusterIP, or limit it with loadBalancerSourceRanges.${addresses ? "" : " With loadBalancerIP, its address can be judged too."}`;
    case "hostport":
      return "Remove the hostPort, or put hostIP: 127.0.0.1 beside it.";
    case "socket":
      return "Remove hostNetwork. If the program listens on one address only, say so with hostIP beside the port.";
  }
}

/** Of the agent's own fix, only the steps in the policy apply before there is a port to close. */
export function fixInManifest(opening: PlannedOpening, agentsFix: Fix): Fix {
  return steps(
    setting(change(opening)),
    agentsFix.filter(({ kind }) => kind === "policy"),
  );
}
