import type { Report, Severity } from "../report/model.ts";
import { findingListOf } from "./finding-list.ts";
import type { PagePlaces } from "./last-page.ts";
import type { TableOptions } from "./table.ts";

export interface RenderOptions extends TableOptions, PagePlaces {
  readonly colour: boolean;
  readonly maxSeries: number;
  /** The mildest finding that is a JUnit failure: `warning` unless given. */
  readonly failOn?: Severity | "never" | undefined;
}

/** A format that can be large gives its text in pieces, which are written as they are made. */
export type Text = string | Iterable<string>;
type Renderer = (report: Report, options: RenderOptions) => Promise<Text>;

/** A new format is one line here. Each is loaded only when it is asked for. */
const RENDERERS = {
  table: async (report, options) => (await import("./table.ts")).renderTable(report, options.colour, options),
  json: async (report) => (await import("../../lib/json-pieces.ts")).renderJsonPieces(report),
  "json-compact": async (report) => {
    const { compactBodyOf, compactHeadOf } = await import("../report/report-file.ts");
    return [compactHeadOf(report), compactBodyOf(report)];
  },
  prometheus: async (report, options) => (await import("./metrics.ts")).renderMetrics(report, options),
  junit: async (report, { failOn = "warning" }) => (await import("./junit.ts")).renderJunit(report, failOn),
  csv: async (report) => (await import("./csv.ts")).renderCsv(report),
  html: async (report) => (await import("./html/page.ts")).renderHtml(report),
  sarif: async (report) => (await import("./sarif.ts")).renderSarif(findingListOf(report)),
  markdown: async (report) => (await import("./markdown.ts")).renderMarkdown(report),
  policyreport: async (report, { failOn = "warning" }) =>
    (await import("./policy-report.ts")).renderPolicyReport(report, failOn),
} satisfies Record<string, Renderer>;

export type OutputFormat = keyof typeof RENDERERS;
export const OUTPUT_FORMATS = Object.keys(RENDERERS) as readonly OutputFormat[];

export function renderPieces(report: Report, format: OutputFormat, options: RenderOptions): Promise<Text> {
  const renderer: Renderer = RENDERERS[format];
  return renderer(report, options);
}

export async function render(report: Report, format: OutputFormat, options: RenderOptions): Promise<string> {
  const text = await renderPieces(report, format, options);
  return typeof text === "string" ? text : [...text].join("");
}
