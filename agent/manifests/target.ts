// The node that manifests are judged on: a snapshot's, or one that has every address and no rules.

import type { Facts } from "../../collectors/facts.ts";
import { DEFAULT_EPHEMERAL_PORTS } from "../../collectors/sockets/collector.ts";
import { NO_RULES } from "../../lib/ruleset/facts.ts";
import { assumedNetwork } from "../exposure/assumed-network.ts";
import { expose } from "../exposure/expose.ts";
import type { ExposedNode } from "../exposure/types.ts";

export interface TargetNode {
  readonly facts: Facts;
  readonly node: ExposedNode;
  readonly isAssumed: boolean;
}

/** `now` takes the place of the snapshot's time, so that an approval that has expired since allows nothing. */
export function targetOf(snapshot: Facts | undefined, now: string): TargetNode {
  if (snapshot !== undefined)
    return { facts: { ...snapshot, collectedAt: now }, node: expose(snapshot), isAssumed: false };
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
