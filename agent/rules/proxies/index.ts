import type { ServingProxy } from "../../exposure/types.ts";
import { calico } from "./calico/proxy.ts";
import { cilium } from "./cilium/proxy.ts";
import { kubeProxy } from "./kube-proxy/proxy.ts";
import { ovn } from "./ovn.ts";
import type { ServiceProxy } from "./proxy.ts";

export const PROXIES: readonly ServiceProxy[] = [kubeProxy, cilium, calico, ovn];

/** The node's proxy, with its advice. One that only a later release's snapshot knows has none. */
export function withAdvice(serving: ServingProxy): ServiceProxy & ServingProxy {
  const unknown = { firewallCloses: "none", setting: kubeProxy.setting, narrow: () => [] } as const;
  return { ...(PROXIES.find(({ name }) => name === serving.name) ?? unknown), ...serving };
}
