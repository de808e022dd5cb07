import type * as z from "zod";
import type { reportSchema } from "./schema.ts";
import type { Step } from "./steps.ts";

export const REPORT_SCHEMA_VERSION = 1;
/** Of the compact file alone. Once read, it is a report like any other. */
export const COMPACT_SCHEMA_VERSION = 2;

export const PORT_KINDS = ["socket", "nodeport", "service", "hostport", "docker", "forward"] as const;
export type PortKind = (typeof PORT_KINDS)[number];

export const VERDICTS = ["open", "restricted", "blocked", "unknown"] as const;
export type Verdict = (typeof VERDICTS)[number];

/** Narrowest first. */
export const EXPOSURES = ["none", "loopback", "container", "private", "public"] as const;
export type Exposure = (typeof EXPOSURES)[number];

/** Mildest first. */
export const SEVERITIES = ["info", "warning", "critical"] as const;
export type Severity = (typeof SEVERITIES)[number];

/**
 * What a gap hides. `ports`: the report may lack some. `refusals`: moreover, nothing can be called `blocked` or
 * `restricted`. `verdicts`: nor `open`. Each makes the audit incomplete.
 */
export const GAP_KINDS = ["ports", "refusals", "verdicts"] as const;

type Immutable<T> = { readonly [Key in keyof T]: Immutable<T[Key]> };

/** The schema says once what a report holds. Only its type is imported, so an audit does not load zod. */
export type Written = Immutable<z.output<typeof reportSchema>>;

export type Owner = Port["owner"];

/** The members of large sets that a verdict turns on. */
export type SetShare = NonNullable<SourcesSummary["admitted"]>;

/** `sources` and `except` again, as a person would say them. The members of large sets are counted and not listed. */
export type SourcesSummary = NonNullable<Reach["summary"]>;

/** What becomes of a new connection to `address` that arrives on `interface`. */
export type Reach = Port["reach"][number];

/** The policy entry that allows a port. */
export type Approval = NonNullable<Port["approval"]>;

export type Port = Written["ports"][number];

/** Only a stored report may lack `steps`, and it is given them as it is read. */
export interface Finding extends Omit<Written["findings"][number], "steps"> {
  readonly steps: readonly Step[];
}

/**
 * Something that the analysis could not see, which a collector's status does not tell.
 * Its source is a collector, a data plane or a stage.
 */
export type Gap = NonNullable<Written["gaps"]>[number];

/** A finding that is kept as an earlier scan saw it, because this one cannot confirm it. */
export type Held = NonNullable<Written["held"]>[number];

export type NodePortSummary = Written["nodePorts"];

/** What a running agent adds to its report, so that `serve` can export the same metrics. */
export type AgentState = NonNullable<Written["agent"]>;

/** Every port and finding by itself, as `--output json` has them. */
export interface Report extends Omit<Written, "findings"> {
  /** Worst first. */
  readonly findings: readonly Finding[];
}

/** A port. With `numbers` it is the first of a group, and stands for one like it at each of them. */
export interface PortGroup extends Port {
  readonly numbers?: readonly number[];
}

/** A finding. With `group` it is that of a group's first port, and stands for one like it on each. */
export interface FindingGroup extends Omit<Finding, "fix"> {
  readonly group?: {
    readonly numbers: readonly number[];
    /** For ports that are ranges: how far each reaches beyond its number. */
    readonly width?: number;
    /** The end of each id. */
    readonly subject?: string;
    /** The words of each message, before and after the port's name. */
    readonly message: readonly [string, string];
  };
}

/** What an audit gives. `listReport` makes a `Report` of it. */
export interface GroupedReport extends Omit<Report, "ports" | "findings"> {
  readonly ports: readonly PortGroup[];
  readonly findings: readonly FindingGroup[];
}
