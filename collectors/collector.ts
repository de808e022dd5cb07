export const COLLECTOR_STATUSES = ["ok", "absent", "disabled", "partial", "failed"] as const;
export type CollectorStatus = (typeof COLLECTOR_STATUSES)[number];

export interface HostPaths {
  readonly procfs: string;
  readonly sysfs: string;
  readonly rootfs: string;
}

export interface CollectOptions {
  readonly paths: HostPaths;
  /** The names of the collectors that are off. */
  readonly disabled: readonly string[];
  /** The values of the collectors' own flags, by the flag's name. */
  readonly lists?: Readonly<Record<string, readonly string[] | undefined>>;
  /** False reads sockets from /proc/net. All else that the kernel is asked goes by netlink either way. */
  readonly netlink: boolean;
  /** True for the agent, which scans again and again; false for a single pass. */
  readonly continuous: boolean;
  readonly nodeName?: string | undefined;
  readonly kubeconfig?: string | undefined;
  readonly caFile?: string | undefined;
}

/** `partial` and `failed` need a `detail` with the cause and the remedy. On the others it is a note. */
export interface Reading<T> {
  readonly status: CollectorStatus;
  readonly detail?: string | undefined;
  readonly facts?: T | undefined;
}

/**
 * Lives as long as the process, and may remember things between scans. The runner times it and turns a throw into
 * `failed`. Returning the very same `facts` object tells later stages that nothing changed.
 */
export interface Collector<T, Input = undefined> {
  read(...needed: Input extends undefined ? [] : [Input]): Promise<Reading<T>>;
  /** The last reading's facts, less those of `ids` that have gone since. */
  recheck?(ids: ReadonlySet<number>): T | undefined;
  close?(): void;
}
