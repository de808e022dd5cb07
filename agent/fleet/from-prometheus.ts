import { type Fleet, surveyFleet } from "./fleet.ts";
import { readHistory } from "./history.ts";
import { readPorts } from "./port-series.ts";
import type { PortFilter } from "./ports.ts";
import type { Prometheus } from "./prometheus.ts";
import { readFleetSeries } from "./queries.ts";
import type { Matcher } from "./selector.ts";

export interface PrometheusQuery {
  /** Ports are most of the series, so they are fetched only to be shown. */
  readonly withPorts: boolean;
  readonly filters?: readonly PortFilter[] | undefined;
  readonly sinceMs?: number | undefined;
  readonly selector: readonly Matcher[];
}

export async function surveyPrometheus(
  server: Prometheus,
  { withPorts, filters, sinceMs, selector }: PrometheusQuery,
): Promise<Fleet> {
  const warnings = new Set<string>();
  const { series, ask } = await readFleetSeries(server, selector, warnings);
  const ports = withPorts ? await readPorts(ask, filters) : undefined;
  const history = sinceMs === undefined ? undefined : await readHistory(ask, series.time, sinceMs, filters);
  const fleet = surveyFleet({ ...series, warnings: [...warnings] });
  const complete = fleet.complete && !ports?.capped.length && !history?.gaps.length;
  return {
    ...fleet,
    complete,
    ...ports,
    ...(history && { since: history.since, changes: history.changes, uncompared: history.gaps }),
  };
}
