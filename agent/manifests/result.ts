// What `check-manifests` found, as its JSON has it.
import { counted } from "../../lib/text.ts";
import { VERSION } from "../../lib/version.ts";
import type { FindingList } from "../output/finding-list.ts";
import { type BlindSpot, blindSpots, ownerName } from "../report/describe.ts";
import type { Port } from "../report/model.ts";
import { subjectOf } from "../rules/support/naming.ts";
import { addressesOf, answering } from "../rules/support/reach.ts";
import type { Check } from "./check.ts";
import type { Manifests, Place, PlannedOpening } from "./model.ts";
import type { TargetNode } from "./target.ts";

export interface ResultPort
  extends Place,
    Pick<PlannedOpening, "kind" | "port">,
    Pick<Port, "protocol" | "owner" | "exposure" | "expected"> {
  /** Where it would answer. 0.0.0.0 and :: stand for addresses that are not known. */
  readonly addresses: readonly string[];
}

export interface ManifestResult extends FindingList {
  readonly version: string;
  readonly checkedAt: string;
  readonly objects: number;
  /** The snapshot's node. */
  readonly node?: string;
  readonly ports: readonly ResultPort[];
}

function assumptions({ openings, pods }: Manifests, { isAssumed, node }: TargetNode): BlindSpot[] {
  const spot = (subject: string, detail: string): BlindSpot => ({ subject, detail, deliberate: true });
  const declaring = new Set(openings.map(({ owner }) => subjectOf(owner)));
  const silent = pods.filter(({ value }) => value.hostNetwork && !declaring.has(subjectOf(value)));
  const hasNoProxy = !isAssumed && node.proxy.scope === undefined && openings.some(({ kind }) => kind === "nodeport");
  return [
    ...(isAssumed
      ? [
          spot(
            "The node",
            "Without --snapshot, ports are assumed to answer on every address, written 0.0.0.0 and ::, and no clash with a node's own ports is seen.",
          ),
        ]
      : []),
    ...(hasNoProxy
      ? [
          spot(
            "The service proxy",
            "The snapshot does not show where NodePorts answer, so every address of its node is assumed.",
          ),
        ]
      : []),
    ...silent.map(({ value: { namespace, workload }, place }) =>
      spot(
        `${place.file}:${place.line}`,
        `${ownerName({ namespace, workload })} uses the host's network and declares no port. Only the agent can tell what it opens.`,
      ),
    ),
  ];
}

export function resultOf(
  manifests: Manifests,
  target: TargetNode,
  { ports, findings, unexpected }: Check,
): ManifestResult {
  const { facts, node, isAssumed } = target;
  const { collectors, gaps } = node.coverage;
  const complete = node.coverage.isComplete([...node.ports, ...ports]);
  return {
    version: VERSION,
    checkedAt: facts.collectedAt,
    subject: counted(manifests.objectCount, "object"),
    objects: manifests.objectCount,
    ...(!isAssumed && { node: facts.node.name }),
    complete,
    notSeen: [
      ...assumptions(manifests, target),
      ...blindSpots({ collectors, gaps, ports: [...node.ports, ...ports], complete }),
    ],
    ports: ports.map((planned) => {
      const { protocol, port, kind, owner, place } = planned.opening;
      const addresses = addressesOf(answering(planned));
      return {
        protocol,
        port,
        kind,
        owner,
        exposure: planned.exposure,
        expected: !unexpected.has(planned),
        addresses,
        ...place,
      };
    }),
    findings,
  };
}
