/** The share of one core that the sweeps of one protocol may take. */
const SHARE = 0.005;
/** A cheap sweep is never put off, however short the interval that was asked for. */
const CHEAP_MS = 2.5;
/** On a busy node any one sweep may be preempted, so the cheapest of a few is taken for the cost. */
const SAMPLES = 4;
const LONGEST_MS = 30_000;

export interface Pace {
  /** Called once an interval. Runs the sweep if it is due. */
  run(sweep: () => void): void;
  everyMs(): number;
}

export function createPace(intervalMs: number, now = (): number => performance.now()): Pace {
  let costs: number[] = Array(SAMPLES).fill(0);
  let ticks = 1;
  let waited = 0;
  return {
    run(sweep): void {
      if (++waited < ticks) return;
      const started = now();
      sweep();
      costs = [...costs.slice(1), now() - started];
      const cost = Math.min(...costs);
      ticks = cost <= CHEAP_MS ? 1 : Math.ceil(Math.min(cost / SHARE, LONGEST_MS) / intervalMs);
      waited = 0;
    },
    everyMs: () => ticks * intervalMs,
  };
}
