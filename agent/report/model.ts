import type { CollectorState } from "../../collectors/facts.ts";
import type { Zone } from "../../collectors/network/facts.ts";
import type { Platform } from "../../collectors/node/facts.ts";
import type { CollectorName } from "../../collectors/registry.ts";
import type { SecurityLabels, SelinuxMode } from "../../collectors/selinux/facts.ts";
import type { Protocol } from "../../lib/ip/protocol.ts";
import type { Container, Receiver } from "./containers.ts";
import type { Step } from "./steps.ts";

export const REPORT_SCHEMA_VERSION = 1;
/** Of the compact file alone. Once read, it is a report like any other. */
export const COMPACT_SCHEMA_VERSION = 3;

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

export const GAP_KINDS = ["ports", "refusals", "verdicts"] as const;

export interface Owner extends Readonly<SecurityLabels> {
  readonly pid?: number;
  readonly process?: string;
  readonly exe?: string;
  readonly user?: string;
  readonly unit?: string;
  readonly container?: string;
  readonly pod?: string;
  readonly namespace?: string;
  readonly workload?: string;
  readonly service?: string;
  readonly kernel?: true;
}

/** The members of large sets that a verdict turns on. */
export interface SetShare {
  /** Empty if a set has no name. */
  readonly sets: readonly string[];
  readonly addresses?: number;
  /** In place of `addresses`, where those are too many to count. */
  readonly networks?: number;
}

/** `sources` and `except` again, as a person would say them. The members of large sets are counted and not listed. */
export interface SourcesSummary {
  readonly sources: readonly string[];
  readonly except?: readonly string[];
  /** Within `except`, and let in all the same. */
  readonly spared?: readonly string[];
  readonly admitted?: SetShare;
  readonly refused?: SetShare;
}

/** What becomes of a new connection to `address` that arrives on `interface`. */
export interface Reach {
  readonly address: string;
  readonly interface: string;
  readonly zone: Zone;
  readonly verdict: Verdict;
  readonly sources?: readonly string[];
  readonly except?: readonly string[];
  readonly summary?: SourcesSummary;
  readonly reason?: string;
  readonly local?: false;
  /** On an indirect path: the container interface that holds `address`. */
  readonly routedTo?: string;
}

/** The policy entry that allows a port. */
export interface Approval {
  /** Where it is written: `policy.yaml:12`, or `profile kubeadm`. */
  readonly source: string;
  readonly reason?: string;
  readonly approver?: string;
  readonly expires?: string;
}

export interface Port {
  readonly protocol: Protocol;
  readonly port: number;
  readonly portEnd?: number;
  readonly kind: PortKind;
  readonly evidence: "observed" | "inferred";
  readonly binds: readonly string[];
  readonly wildcard: boolean;
  readonly ephemeral?: true;
  readonly exposure: Exposure;
  readonly expected: boolean;
  readonly approval?: Approval;
  readonly owner: Owner;
  readonly reach: readonly Reach[];
  readonly indirect: readonly Reach[];
  /** For a forward: where it ends in the containers of this node. */
  readonly receivers?: readonly Receiver[];
  /** The ids of the findings that concern it, worst first. */
  readonly findings?: readonly string[];
}

export interface Finding {
  readonly id: string;
  readonly rule: string;
  readonly severity: Severity;
  readonly certain: boolean;
  readonly protocol?: Protocol;
  readonly port?: number;
  /** In place of `port`, on a finding raised once for the node. */
  readonly ports?: readonly number[];
  readonly addresses?: readonly string[];
  readonly owner?: Owner;
  readonly message: string;
  /** The steps as text: see `fixText`. */
  readonly fix: string;
  readonly steps: readonly Step[];
  /** The message's sentence on an entry that names the port and does not apply. */
  readonly nearMiss?: string;
  /** With `ports`, by name such as `tcp/80`: each port's own severity, where they are not all the rule's default. */
  readonly portSeverities?: Readonly<Record<string, Severity>>;
}

/** Something that the analysis could not see, which a collector's status does not tell. */
export interface Gap {
  /** The collector, data plane or stage that it concerns. */
  readonly source: string;
  /**
   * `ports`: the report may lack some. `refusals`: moreover, nothing can be called `blocked` or `restricted`.
   * `verdicts`: nor `open`. Each makes the audit incomplete.
   */
  readonly hides: (typeof GAP_KINDS)[number];
  /** One sentence. */
  readonly reason: string;
}

/** A finding that is kept as an earlier scan saw it, because this one cannot confirm it. */
export interface Held {
  readonly id: string;
  /** The collectors and the sources of gaps that see less than they did then, and `verdict` if one is now unknown. */
  readonly unseen: readonly string[];
}

export interface NodePortSummary {
  readonly mode?: string;
  readonly expected?: readonly string[];
  /** `flag`, `policy`, or the name of the service proxy whose settings give it. */
  readonly expectedFrom?: string;
  readonly configured?: readonly string[];
  readonly observed: readonly string[];
}

/** What a running agent adds to its report, so that `serve` can export the same metrics. */
export interface AgentState {
  readonly intervalSeconds: number;
  readonly scans: number;
  readonly scanFailures: number;
  readonly scanDurationSeconds: number;
  readonly collectorDurationSeconds: Readonly<Partial<Record<CollectorName, number>>>;
  readonly policy: { readonly hash: string; readonly lastReloadSuccessful: boolean };
  /** Left out while there are no sweeps. */
  readonly sweeps?: {
    readonly transientListeners: number;
    readonly intervalSeconds: Readonly<Record<Protocol, number>>;
  };
}

/** Every port and finding by itself, as `--output json` has them. */
export interface Report {
  readonly schemaVersion: typeof REPORT_SCHEMA_VERSION;
  readonly collectedAt: string;
  readonly version: string;
  readonly node: {
    readonly name: string;
    readonly os: string;
    readonly kernel: string;
    readonly platform?: Platform | undefined;
    readonly selinux: SelinuxMode;
  };
  /** Missing from older reports. */
  readonly policy?: { readonly hash: string };
  readonly complete: boolean;
  readonly collectors: readonly CollectorState[];
  readonly gaps?: readonly Gap[];
  readonly nodePorts: NodePortSummary;
  readonly ports: readonly Port[];
  /** Left out if they were not read. */
  readonly containers?: readonly Container[];
  /** Worst first. */
  readonly findings: readonly Finding[];
  /** Only from a running agent. */
  readonly held?: readonly Held[];
  readonly agent?: AgentState;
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

/** What an audit gives and the compact file holds. `listReport` makes a `Report` of it. */
export interface GroupedReport extends Omit<Report, "ports" | "findings"> {
  readonly ports: readonly PortGroup[];
  readonly findings: readonly FindingGroup[];
}
