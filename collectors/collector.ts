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

/**
 * `ok` needs facts, so a collector that did not look cannot give it. `absent` says that it looked, and the node has no
 * such thing. On those two, `detail` is a note. On the others it gives the cause and the remedy, and `disabled` is for
 * a collector that cannot work without one that the user has switched off.
 */
export type Reading<T> =
  | { readonly status: "ok"; readonly facts: T; readonly detail?: string | undefined }
  | { readonly status: "absent"; readonly facts?: T | undefined; readonly detail?: string | undefined }
  | { readonly status: "partial" | "failed" | "disabled"; readonly facts?: T | undefined; readonly detail: string };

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
