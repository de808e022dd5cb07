import type { GroupedReport } from "../report/model.ts";

/** What there is to show. `problem` says why a report is missing, or is no longer to be trusted. */
export type Status =
  | { readonly report: GroupedReport; readonly problem?: string | undefined; readonly isStarting?: undefined }
  | { readonly report?: undefined; readonly problem: string; readonly isStarting?: boolean };

/** Three missed scans, and time for one that waits on a slow rule tool. */
export function staleAfterMs(intervalMs: number): number {
  return 3 * intervalMs + 60_000;
}

export function statusOf(report: GroupedReport | undefined, isInTime: boolean): Status {
  if (!report) return { problem: "No scan has succeeded yet.", isStarting: isInTime };
  return isInTime
    ? { report }
    : inDoubt(report, `The report is stale: no scan has succeeded since ${report.collectedAt}.`);
}

/** The findings are kept, since nothing shows that they were fixed, but the report no longer claims to be complete. */
export function inDoubt(report: GroupedReport, problem: string): Status {
  return { report: { ...report, complete: false }, problem };
}
