// What an audit saw, what it did not, and why. Verdicts, completeness, certainty, held findings and `diff` all ask here.

import type { CollectorStatus } from "../../collectors/collector.ts";
import type { CollectorState } from "../../collectors/facts.ts";
import { type CollectorName, ON_REQUEST } from "../../collectors/registry.ts";
import type { Gap, Port } from "./model.ts";

/** A collector that is off, or that an older report does not list, saw as little as one that failed. */
const SIGHT: Readonly<Record<CollectorStatus, number>> = { failed: 0, disabled: 0, partial: 1, ok: 2, absent: 2 };

/** A collector adds to it by reporting `partial` or `failed`. Anything else, such as a data plane, adds a `Gap`. */
export interface Coverage {
  readonly collectors: readonly CollectorState[];
  readonly gaps: readonly Gap[];
  /** The collectors that were asked and could not read everything. */
  readonly unread: readonly CollectorState[];
  /** Why no verdict can be given, if that is so. */
  readonly blindness: string | undefined;
  /** Why nothing can be called `blocked` or `restricted`, if that is so. */
  readonly refusalsInDoubt: string | undefined;
  statusOf(name: CollectorName): CollectorStatus | undefined;
  isUnread(name: CollectorName): boolean;
  /** It read all that there is, which may be nothing. */
  sawAll(name: CollectorName): boolean;
  /** The collectors that see less here than they did in `other`. */
  weakerThan(other: Coverage): CollectorName[];
  /** The gaps that `other` did not have. */
  gapsBeyond(other: Coverage): Gap[];
  /** Whether nothing was missed, other than what the user switched off. */
  isComplete(ports: readonly Pick<Port, "reach" | "indirect">[]): boolean;
}

/** Takes a report, or facts with or without the gaps that the analysis found. */
export function coverageOf(
  source: Pick<Coverage, "collectors"> & { readonly gaps?: readonly Gap[] | undefined },
): Coverage {
  const { gaps = [] } = source;
  const collectors = source.collectors.filter(({ name }) => !ON_REQUEST.some((one) => one.name === name));
  const statusOf: Coverage["statusOf"] = (name) => collectors.find((collector) => collector.name === name)?.status;
  const unread = collectors.filter(({ status }) => status === "failed" || status === "partial");
  const isSwitchedOff = (source: string): boolean =>
    collectors.some(({ name, status }) => name === source && status === "disabled");
  const sightOf = (status: CollectorStatus = "disabled"): number => SIGHT[status];
  return {
    collectors,
    gaps,
    unread,
    blindness: gaps.find(({ hides }) => hides === "verdicts")?.reason,
    refusalsInDoubt: gaps.find(({ hides }) => hides !== "ports")?.reason,
    statusOf,
    isUnread: (name) => unread.some((collector) => collector.name === name),
    sawAll: (name) => sightOf(statusOf(name)) === SIGHT.ok,
    weakerThan: (other) =>
      other.collectors.filter(({ name, status }) => sightOf(statusOf(name)) < sightOf(status)).map(({ name }) => name),
    gapsBeyond: (other) =>
      gaps.filter((gap) => !other.gaps.some(({ source, hides }) => source === gap.source && hides === gap.hides)),
    isComplete(ports): boolean {
      if (unread.length > 0) return false;
      // Whoever turns the rules off has asked for unknown verdicts.
      if (statusOf("netfilter") === "disabled") return gaps.every(({ source }) => isSwitchedOff(source));
      if (gaps.length > 0) return false;
      // Alike ports share their lists.
      const lists = new Set<Port["reach"]>();
      for (const { reach, indirect } of ports) lists.add(reach).add(indirect);
      return ![...lists].some((list) => list.some(isUnknown));
    },
  };
}

function isUnknown({ verdict }: Port["reach"][number]): boolean {
  return verdict === "unknown";
}
