import type { Report } from "../report/model.ts";
import { type PagePlaces, recallLastPage } from "./last-page.ts";
import { type Metric, metricPage, scalar } from "./metric-page.ts";
import { auditDetails, auditTotals } from "./metrics-audit.ts";
import { containerMetrics, sweepMetrics } from "./metrics-listeners.ts";

interface MetricsOptions extends PagePlaces {
  readonly maxSeries: number;
}

type Renderer = (report: Report) => Promise<string>;

/** Most scans change nothing and hand over the very same arrays, so the part that grows with the node is kept. */
function createRenderer(ofAudit: Renderer, ofScan: (report: Report) => Metric[]): Renderer {
  let kept: (Pick<Report, "ports" | "findings"> & { readonly text: Promise<string> }) | undefined;
  return async (report) => {
    const { ports, findings } = report;
    if (kept?.ports !== ports || kept.findings !== findings) {
      kept = { ports, findings, text: ofAudit(report) };
    }
    return `${await kept.text}\n${await metricPage(ofScan(report))}`;
  };
}

export function createMetricsRenderer(options: MetricsOptions): Renderer {
  const lastPage = recallLastPage(options);
  return createRenderer(
    async (report) => {
      const details = auditDetails(report, options.maxSeries, lastPage.findingIds());
      const page = await metricPage([...details, ...auditTotals(report)]);
      await lastPage.replace(page);
      return page;
    },
    (report) => [
      ...healthMetrics(report),
      ...settingMetrics(report),
      ...containerMetrics(report),
      ...sweepMetrics(report),
      detailsWithheld(false),
    ],
  );
}

/** The page for a stranger: totals and health alone. */
export function createTotalsRenderer(): Renderer {
  return createRenderer(
    (report) => metricPage(auditTotals(report)),
    (report) => [...healthMetrics(report), detailsWithheld(true)],
  );
}

export function renderMetrics(report: Report, options: MetricsOptions): Promise<string> {
  return createMetricsRenderer(options)(report);
}

function detailsWithheld(isWithheld: boolean): Metric {
  return scalar("details_withheld", "1 if this page has totals and health alone, for want of a token.", isWithheld);
}

/** Not for a stranger: the hash ends in the addresses of `--nodeport-scope`, and the others tell what to attack. */
function settingMetrics({ agent, node, policy, version }: Report): Metric[] {
  const hash = (agent?.policy ?? policy)?.hash;
  return [
    { name: "selinux_mode", help: "1 for the node's present SELinux mode.", samples: [[{ mode: node.selinux }, 1]] },
    { name: "policy_info", help: "The policy in force.", samples: hash ? [[{ hash }, 1]] : [] },
    { name: "build_info", help: "The version of portscope that read the node.", samples: [[{ version }, 1]] },
  ];
}

/** A single audit has no `agent`, and leaves out the metrics that come from it. */
function healthMetrics({ agent, collectedAt, collectors, complete }: Report): Metric[] {
  return [
    scalar("audit_complete", "1 if the last audit saw all that it looked for.", complete),
    scalar(
      "last_successful_scan_timestamp_seconds",
      "When the node was last read, in Unix time.",
      Date.parse(collectedAt) / 1000,
    ),
    scalar("scan_duration_seconds", "How long the last scan took.", agent?.scanDurationSeconds),
    scalar("scan_interval_seconds", "The time between scans.", agent?.intervalSeconds),
    scalar("scans_total", "Scans since the agent started.", agent?.scans),
    scalar("scan_failures_total", "Failed scans since the agent started.", agent?.scanFailures),
    {
      name: "collector_status",
      help: "1 for each collector's present status.",
      samples: collectors.map(({ name, status }) => [{ collector: name, status }, 1]),
    },
    {
      name: "collector_duration_seconds",
      help: "How long each collector took in the last scan.",
      samples: Object.entries(agent?.collectorDurationSeconds ?? {}).map(([collector, took]) => [{ collector }, took]),
    },
    scalar(
      "policy_last_reload_successful",
      "0 if the policy file is invalid, and an older policy is in force.",
      agent?.policy.lastReloadSuccessful,
    ),
  ];
}
