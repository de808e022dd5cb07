import type { Alert } from "./alerts.ts";

/** Alertmanager resolves an alert that is not sent again within this time, and asks for a resolved one as long. */
const LIFETIME_MS = 5 * 60_000;

export interface PostableAlert extends Alert {
  readonly startsAt: string;
  readonly endsAt: string;
}

interface TrackedAlert {
  readonly alert: Alert;
  readonly since: number;
  readonly resolvedAt?: number;
}

export interface AlertState {
  /** Takes what one scan found, and tells whether an alert began or ended. */
  record(alerts: readonly Alert[], now: number): boolean;
  hasPending(): boolean;
  /** `epoch` is the receiver's time when our own clock, which never steps, stood at zero. */
  postable(now: number, epoch?: number): PostableAlert[];
}

/** An alert fires when two scans in a row find it, so that a port which is open for a moment pages nobody. */
export function createAlertState(): AlertState {
  const entries = new Map<string, TrackedAlert>();
  let pending = new Map<string, number>();

  return {
    record(alerts: readonly Alert[], now: number): boolean {
      const found = new Map(alerts.map((alert) => [JSON.stringify(alert.labels), alert]));
      const firstSeen = pending;
      pending = new Map();
      let isNews = false;
      for (const [key, entry] of entries) {
        if (found.has(key) || entry.resolvedAt !== undefined) continue;
        entries.set(key, { ...entry, resolvedAt: now });
        isNews = true;
      }
      for (const [key, alert] of found) {
        const entry = entries.get(key);
        const since = entry && entry.resolvedAt === undefined ? entry.since : firstSeen.get(key);
        if (since === undefined) pending.set(key, now);
        else entries.set(key, { alert, since });
        isNews ||= firstSeen.has(key);
      }
      return isNews;
    },

    hasPending: () => pending.size > 0,

    postable(now: number, epoch = 0): PostableAlert[] {
      for (const [key, { resolvedAt = now }] of entries) if (now - resolvedAt > LIFETIME_MS) entries.delete(key);
      return [...entries.values()].map(({ alert, since, resolvedAt: end = now + LIFETIME_MS }) => ({
        ...alert,
        // Alertmanager refuses an end before the start.
        startsAt: new Date(epoch + Math.min(since, end)).toISOString(),
        endsAt: new Date(epoch + end).toISOString(),
      }));
    },
  };
}
