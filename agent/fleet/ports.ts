// The fleet's ports. A port that is the same on several nodes is one row.

import { PROTOCOLS } from "../../lib/ip/protocol.ts";
import { entryOf } from "../../lib/memoize.ts";
import { byName } from "../../lib/natural-order.ts";
import { portName } from "../report/describe.ts";
import { lastingContainer, lastingUnit } from "../report/lasting-names.ts";
import type { Owner, Port } from "../report/model.ts";

export type PortOfNode = Pick<
  Port,
  "protocol" | "port" | "portEnd" | "kind" | "owner" | "exposure" | "expected" | "approval"
>;

export interface FleetPort extends PortOfNode {
  readonly nodes: readonly string[];
}

/** One term of `--port`. */
export interface PortFilter {
  readonly protocol?: string | undefined;
  readonly port: number;
  readonly portEnd?: number | undefined;
}

export function isAskedFor(
  port: Pick<Port, "protocol" | "port" | "portEnd">,
  filters: readonly PortFilter[] | undefined,
): boolean {
  const overlaps = ({ protocol = port.protocol, port: low, portEnd: high = low }: PortFilter): boolean =>
    protocol === port.protocol && low <= (port.portEnd ?? port.port) && port.port <= high;
  return filters?.some(overlaps) ?? true;
}

export function filterName({ protocol, ...range }: PortFilter): string {
  const name = portName({ protocol: "tcp", ...range });
  return name.replace("tcp/", protocol === undefined ? "port " : `${protocol}/`);
}

/** Without what differs from node to node: pids, pods' names, containers' ids, sessions and labels. */
function commonOwner(owner: Owner): Owner {
  const { process, exe, namespace, workload, service, kernel } = owner;
  // A pod is all that names a process whose workload is not known.
  const pod = workload === undefined ? owner.pod : undefined;
  return {
    process,
    exe,
    unit: lastingUnit(owner),
    container: lastingContainer(owner),
    pod,
    namespace,
    workload,
    service,
    kernel,
  };
}

export interface PortTally {
  add(node: string, port: PortOfNode): void;
  /** By port, and the most common row of a port first. */
  rows(): FleetPort[];
}

export function createPortTally(): PortTally {
  const rows = new Map<string, { port: PortOfNode; nodes: Set<string> }>();
  return {
    add(node, { protocol, port, portEnd, kind, owner, exposure, expected, approval }) {
      const common = { protocol, port, portEnd, kind, owner: commonOwner(owner), exposure, expected, approval };
      // The same terms are the same approval, on whichever line each node's policy has them.
      const key = JSON.stringify({
        ...common,
        approval: approval && [approval.reason, approval.approver, approval.expires],
      });
      const row = entryOf(rows, key, () => ({ port: common, nodes: new Set<string>() }));
      row.nodes.add(node);
    },
    rows: () =>
      [...rows.values()]
        .map(({ port, nodes }) => ({ ...port, nodes: [...nodes].sort(byName) }))
        .sort(
          (a, b) =>
            PROTOCOLS.indexOf(a.protocol) - PROTOCOLS.indexOf(b.protocol) ||
            a.port - b.port ||
            b.nodes.length - a.nodes.length,
        ),
  };
}
