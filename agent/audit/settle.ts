// Rules and the API are never in step: either may be seconds ahead. Only an orphan, on either side, that lasts is
// a finding. This is the one place that needs a clock, and it writes what it decided into the facts, so that a
// snapshot is judged alike.
import { setTimeout as sleep } from "node:timers/promises";
import type { Facts } from "../../collectors/facts.ts";
import type { KubernetesFacts } from "../../collectors/kubernetes/facts.ts";
import { forwardKey, missingForwards, orphanedForwards } from "../rules/cluster/orphans.ts";
import { type Analyzer, createAnalyzer, isSameFacts } from "./analyzer.ts";

export const SETTLE_MS = 5000;

function canJudge({ kubernetes }: Facts): boolean {
  return kubernetes?.services !== undefined || kubernetes?.pods !== undefined;
}

function orphanKeys(facts: Facts, analyzer: Analyzer): string[] {
  if (!canJudge(facts)) return [];
  const node = analyzer.expose(facts);
  return [...orphanedForwards(node.ports, facts.kubernetes), ...missingForwards(node, facts.kubernetes)].map(
    forwardKey,
  );
}

function withUnsettled(facts: Facts, unsettledForwards: string[]): Facts {
  return unsettledForwards.length === 0 ? facts : { ...facts, kubernetes: { ...facts.kubernetes, unsettledForwards } };
}

/** For a single pass: reads a second time, a few seconds later, only when it sees an orphan. */
export async function readSettled(
  read: () => Promise<Facts>,
  waitMs = SETTLE_MS,
  analyzer: Analyzer = createAnalyzer(),
): Promise<Facts> {
  const first = await read();
  const earlier = new Set(orphanKeys(first, analyzer));
  if (earlier.size === 0) return first;
  await sleep(waitMs);
  const second = await read();
  return withUnsettled(
    second,
    orphanKeys(second, analyzer).filter((key) => !earlier.has(key)),
  );
}

/** For the agent, on every scan. `kubernetes` keeps its identity for as long as nothing changes. */
export function createSettler(analyzer: Analyzer, now = (): number => performance.now()): (facts: Facts) => Facts {
  let searched: Partial<Facts> = {};
  let orphans = new Map<string, { since: number; settled: boolean }>();
  let last: { from?: KubernetesFacts | undefined; keys?: string; result?: KubernetesFacts | undefined } = {};

  return (facts) => {
    if (!isSameFacts(searched, facts)) {
      const found = orphanKeys(facts, analyzer);
      orphans = new Map(found.map((key) => [key, orphans.get(key) ?? { since: now(), settled: false }]));
      searched = facts;
    }
    for (const orphan of orphans.values()) {
      // Against old data, every new Service would look like a deleted one.
      if (facts.kubernetes?.staleSince !== undefined) orphan.since = now();
      else orphan.settled ||= now() - orphan.since >= SETTLE_MS;
    }
    const unsettled = [...orphans].filter(([, { settled }]) => !settled).map(([key]) => key);
    if (unsettled.length === 0) return facts;
    const keys = unsettled.join();
    if (last.from !== facts.kubernetes || last.keys !== keys) {
      last = { from: facts.kubernetes, keys, result: withUnsettled(facts, unsettled).kubernetes };
    }
    return { ...facts, kubernetes: last.result };
  };
}
