import type { Rule } from "../rule.ts";
import { ingressBypassed } from "./ingress-bypassed.ts";
import { kubeProxyDrift } from "./kube-proxy-drift.ts";
import { passthroughInactive } from "./passthrough-inactive.ts";
import { staleForward } from "./stale-forward.ts";

export const CLUSTER_RULES: readonly Rule[] = [staleForward, kubeProxyDrift, passthroughInactive, ingressBypassed];
