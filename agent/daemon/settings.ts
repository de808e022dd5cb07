import type { CollectOptions } from "../../collectors/collector.ts";
import type { OutputFormat } from "../output/render.ts";
import type { PolicySettings } from "../policy/load.ts";
import type { PageOptions } from "../server/page-cache.ts";

/** What the agent is told at its start. */
export interface AgentSettings extends PageOptions {
  readonly policy: Omit<PolicySettings, "onFile">;
  readonly collect: Omit<CollectOptions, "continuous">;
  readonly output: OutputFormat;
  readonly outputFile?: string | undefined;
  readonly stateDirectory?: string | undefined;
  readonly intervalMs: number;
  /** 0 for no sweeps. */
  readonly sweepIntervalMs: number;
  readonly alertmanagerUrls: readonly string[];
  readonly alertmanagerTokenFile?: string | undefined;
  readonly runbookUrl?: string | undefined;
  readonly certFile?: string | undefined;
  readonly keyFile?: string | undefined;
  readonly caFile?: string | undefined;
}

/** What the agent is told while it runs. */
export interface Controls {
  readonly stopping: AbortSignal;
  onReload(listener: () => void): void;
}
