// The node that manifests are judged on: a snapshot's, or one that has every address and no rules.

import { KUBE_PROXY } from "../../collectors/data-planes/index.ts";
import type { Facts } from "../../collectors/facts.ts";
import type { KubeProxySettings } from "../../collectors/kubernetes/facts.ts";
import { DEFAULT_EPHEMERAL_PORTS } from "../../collectors/sockets/collector.ts";
import { InputError } from "../../lib/errors.ts";
import { NO_RULES } from "../../lib/ruleset/facts.ts";
import { assumedNetwork } from "../exposure/assumed-network.ts";
import { expose } from "../exposure/expose.ts";
import type { ExposedNode } from "../exposure/types.ts";
import { withProxySettings } from "../plan/kube-proxy.ts";
import { Unknowable } from "../plan/unknowable.ts";

export interface TargetNode {
  readonly facts: Facts;
  readonly node: ExposedNode;
  readonly isAssumed: boolean;
}

/** The snapshot's node once kube-proxy has restarted with the settings that the manifests hold. */
function reconfigured(facts: Facts, settings: KubeProxySettings | undefined): Omit<TargetNode, "isAssumed"> {
  const node = expose(facts);
  const { proxy, reachability } = node;
  if (settings === undefined || proxy.scope === undefined || proxy.name !== KUBE_PROXY) return { facts, node };
  try {
    const changed = withProxySettings(facts, proxy, settings);
    return { facts: changed.facts, node: expose(changed.facts, changed.reachability) };
  } catch (error) {
    // Settings with which it would not start get a finding of their own.
    if (error instanceof InputError) return { facts, node };
    if (!(error instanceof Unknowable)) throw error;
    const scopeNow = facts.kubernetes?.kubeProxy?.nodePortAddresses;
    if (settings.mode === proxy.scope.mode && `${settings.nodePortAddresses}` === `${scopeNow}`) return { facts, node };
    const gap = { source: "kube-proxy", hides: "ports", reason: error.message } as const;
    return { facts, node: expose(facts, { ...reachability, gaps: [...reachability.gaps, gap] }) };
  }
}

/** `now` takes the place of the snapshot's time, so that an approval that has expired since allows nothing. */
export function targetOf(snapshot: Facts | undefined, now: string, proxySettings?: KubeProxySettings): TargetNode {
  if (snapshot !== undefined)
    return { ...reconfigured({ ...snapshot, collectedAt: now }, proxySettings), isAssumed: false };
  const facts: Facts = {
    collectedAt: now,
    node: { name: "", os: "", kernel: "" },
    collectors: [
      ...(["sockets", "owners", "network", "netfilter"] as const).map((name) => ({ name, status: "ok" }) as const),
      ...(["ipvs", "kubernetes"] as const).map((name) => ({ name, status: "absent" }) as const),
    ],
    sockets: { listeners: [], ephemeralPorts: DEFAULT_EPHEMERAL_PORTS },
    netfilter: NO_RULES,
    network: assumedNetwork([]),
  };
  return { facts, node: expose(facts), isAssumed: true };
}
