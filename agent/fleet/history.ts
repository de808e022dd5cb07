// What opened, closed or widened in a stretch of time, from Prometheus.
import { groupBy } from "../../lib/group.ts";
import { byName } from "../../lib/natural-order.ts";
import { ownerName, portName } from "../report/describe.ts";
import { EXPOSURES, type Exposure } from "../report/model.ts";
import type { Ask } from "./ask.ts";
import { type FleetChange, type NodeGap, nodeOf } from "./fleet.ts";
import { CAPPED, PORT_LABELS, portOf, portSelectors } from "./port-series.ts";
import { isAskedFor, type PortFilter, type PortOfNode } from "./ports.ts";
import type { Series } from "./prometheus.ts";
import { WITHHELD } from "./queries.ts";

export interface History {
  readonly since: string;
  readonly changes: readonly FleetChange[];
  /** The nodes on which a change may have gone unseen. */
  readonly gaps: readonly NodeGap[];
}

interface Seen {
  readonly node: string;
  readonly port: PortOfNode;
  readonly wildcard: boolean;
  readonly when: "before" | "between" | "now";
  readonly scrapes: number;
}

type NodePortChange_ = Pick<FleetChange, "change" | "lasting"> & {
  readonly port: PortOfNode;
  readonly was?: PortOfNode;
};

const width = (exposure: Exposure): number => EXPOSURES.indexOf(exposure);

function widest(seen: readonly Seen[]): Seen | undefined {
  return seen.toSorted((a, b) => width(b.port.exposure) - width(a.port.exposure) || +b.wildcard - +a.wildcard)[0];
}

function isWider(one: Seen, other: Seen): boolean {
  return width(one.port.exposure) > width(other.port.exposure) || (one.wildcard && !other.wildcard);
}

/** Of one port on one node. */
function changesOf(before: readonly Seen[], between: readonly Seen[], present: readonly Seen[]): NodePortChange_[] {
  const [was, peak, now] = [widest(before), widest(between), widest(present)];
  if (!was) {
    const opened = now ?? peak;
    return opened ? [{ change: "opened", lasting: now !== undefined, port: opened.port }] : [];
  }
  const changes: NodePortChange_[] = now ? [] : [{ change: "closed", lasting: true, port: was.port }];
  const wider = [now, peak].find((seen) => seen && isWider(seen, was));
  if (wider) changes.push({ change: "widened", lasting: wider === now, port: wider.port, was: was.port });
  const owners = new Set(before.map(({ port }) => ownerName(port.owner)));
  const newcomer = present.find(({ port }) => !owners.has(ownerName(port.owner)));
  if (newcomer) changes.push({ change: "owner", lasting: true, port: newcomer.port, was: was.port });
  return changes;
}

/**
 * For a node that Prometheus did not know at the start, what stands for "before": the ports that were in every scrape
 * since it came, and those that have gone.
 */
function earliest(between: readonly Seen[], present: readonly Seen[], scrapes: number): readonly Seen[] {
  if (present.length === 0) return between;
  if (between.reduce((sum, seen) => sum + seen.scrapes, 0) < scrapes) return [];
  const isPresent = ({ port, wildcard }: Seen): boolean =>
    present.some((seen) => seen.wildcard === wildcard && JSON.stringify(seen.port) === JSON.stringify(port));
  return between.every(isPresent) ? between : between.filter((seen) => !isPresent(seen));
}

async function sightings(ask: Ask, selector: string, seconds: number): Promise<Seen[]> {
  const of =
    (when: Seen["when"]) =>
    (series: Series): Seen => ({
      node: nodeOf(series),
      port: portOf(series),
      wildcard: series.labels.wildcard === "true",
      when,
      scrapes: series.value,
    });
  const present = `group by (${PORT_LABELS}) (${selector})`;
  return [
    ...(await ask(present, seconds)).map(of("before")),
    ...(await ask(`sum by (${PORT_LABELS}) (count_over_time(${selector}[${seconds}s]))`)).map(of("between")),
    ...(await ask(present)).map(of("now")),
  ];
}

/** Which nodes can be compared, and how well. */
async function readCoverage(ask: Ask, seconds: number) {
  const nodesIn = async (expression: string, earlier = 0) => groupBy(await ask(expression, earlier), nodeOf);
  const audits = "min by ($target) (portscope_audit_complete)";
  const partial = `${audits} == 0 or (${CAPPED}) or (${WITHHELD})`;
  const [before, now, partialBefore, partialNow] = await Promise.all([
    nodesIn(audits, seconds),
    nodesIn(audits),
    nodesIn(partial, seconds),
    nodesIn(partial),
  ]);
  const scrapes = await nodesIn(`sum by ($target) (count_over_time(portscope_audit_complete[${seconds}s]))`);
  const gaps = [...new Set([...before.keys(), ...now.keys(), ...scrapes.keys()])]
    .sort(byName)
    .flatMap((node): NodeGap[] => {
      if (!now.has(node)) return [{ node, reason: "it gives no audit now" }];
      if (!before.has(node))
        return [{ node, reason: "it gave no audit at the start, so only later changes are known" }];
      return partialBefore.has(node) || partialNow.has(node)
        ? [{ node, reason: "its audit was incomplete, or its ports were capped or withheld" }]
        : [];
    });
  return { before, now, partialBefore, partialNow, scrapes, gaps };
}

export async function readHistory(
  ask: Ask,
  time: number,
  milliseconds: number,
  filters?: readonly PortFilter[],
): Promise<History> {
  const seconds = Math.ceil(milliseconds / 1000);
  const coverage = await readCoverage(ask, seconds);
  const alike = new Map<string, FleetChange & { nodes: string[] }>();
  for (const selector of portSelectors()) {
    const seen = (await sightings(ask, selector, seconds)).filter(
      ({ node, port }) => coverage.now.has(node) && isAskedFor(port, filters),
    );
    for (const slot of groupBy(seen, ({ node, port }) => `${node} ${portName(port)} ${port.kind}`).values()) {
      const { node } = slot[0];
      const at = (when: Seen["when"]): Seen[] => slot.filter((sighting) => sighting.when === when);
      const scrapes = (coverage.scrapes.get(node) ?? []).reduce((sum, { value }) => sum + value, 0);
      const before = coverage.before.has(node) ? at("before") : earliest(at("between"), at("now"), scrapes);
      for (const { change, lasting, port, was } of changesOf(before, at("between"), at("now"))) {
        const { expected: _expected, approval: _approval, ...facts } = port;
        const certain = !coverage.partialBefore.has(node) && !coverage.partialNow.has(node);
        const row = { change, certain, lasting, ...facts, before: was && { owner: was.owner, exposure: was.exposure } };
        const key = JSON.stringify(row);
        if (!alike.get(key)?.nodes.push(node)) alike.set(key, { ...row, nodes: [node] });
      }
    }
  }
  const changes = [...alike.values()].map((row) => ({ ...row, nodes: row.nodes.sort(byName) }));
  return {
    since: new Date((time - seconds) * 1000).toISOString(),
    changes: changes.sort((a, b) => a.port - b.port),
    gaps: coverage.gaps,
  };
}

export function describeFleetChange(entry: FleetChange): string {
  const { change, certain, lasting, kind, owner, exposure, before = entry } = entry;
  const what = `${kind} of ${ownerName(owner)}`;
  const words = {
    opened: `${lasting ? "opened" : "opened and closed again"}: ${what}, exposure ${exposure}`,
    closed: `closed: ${what}`,
    widened: `widened${lasting ? "" : " for a while"}: ${what}, ${before.exposure === exposure ? "to a wildcard" : `exposure ${before.exposure} to ${exposure}`}`,
    owner: `changed owner: ${ownerName(before.owner)} to ${ownerName(owner)}`,
  };
  return `${portName(entry)} ${words[change]}${certain ? "" : " (uncertain)"}`;
}
