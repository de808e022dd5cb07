// What the maps do not tell, from the files that cilium-agent keeps of its state.
import { type FileTree, look, untilChanged } from "../../node/files.ts";
import type { HostFiles } from "../../node/host-files.ts";
import { listProcesses } from "../../owners/descriptors.ts";

/** Not by way of /var/run, which is a link to it. */
const STATE_FOLDER = "/run/cilium/state";
/** In the agent's container. */
const CONFIG_FOLDER = "/tmp/cilium/config-map";
const SETTINGS_FILE = `${STATE_FOLDER}/agent-runtime-config.json`;

/** The values in force, which may not be those of the ConfigMap. One that the file lacks is undefined. */
export interface CiliumSettings {
  readonly legacyRouting?: boolean | undefined;
  readonly hostFirewall?: boolean | undefined;
  readonly auditMode?: boolean | undefined;
  readonly socketLbOnHostOnly?: boolean | undefined;
  /** Other nodes' pods arrive inside a tunnel. */
  readonly tunnels?: boolean;
  readonly clusterId?: number;
  readonly mostClusters?: number;
  readonly passesUnserved?: boolean;
  readonly sctp?: boolean | undefined;
  readonly usesXdp?: boolean | undefined;
}

function parseSettings(text: string): CiliumSettings {
  const all = new Map<string, unknown>();
  // Versions differ in how they nest a setting, and not in its name.
  JSON.parse(text, (key, value) => all.set(key, value) && value);
  const flag = (name: string): boolean | undefined => {
    const value = all.get(name);
    return typeof value === "boolean" ? value : undefined;
  };
  return {
    legacyRouting: flag("EnableHostLegacyRouting"),
    hostFirewall: flag("EnableHostFirewall"),
    auditMode: flag("PolicyAuditMode"),
    socketLbOnHostOnly: flag("BPFSocketLBHostnsOnly"),
    tunnels: all.get("RoutingMode") === "tunnel",
    clusterId: Number(all.get("ClusterID") ?? 0),
    mostClusters: Number(all.get("MaxConnectedClusters") ?? 255),
    sctp: flag("EnableSCTP"),
    usesXdp: (all.get("NodePortAcceleration") ?? "disabled") !== "disabled" || flag("EnableXDPPrefilter"),
  };
}

/** A key that the state file lacks, from the copy of the ConfigMap that the agent was started with. */
function startedWith(proc: FileTree, key: string): string | undefined {
  return listProcesses(proc)
    .filter((pid) => proc.record(`${pid}/comm`).value === "cilium-agent\n" && proc.stat(`${pid}`).value?.uid === 0)
    .map((pid) => proc.document(`${pid}/root${CONFIG_FOLDER}/${key}`).value?.trim())
    .find((value) => value !== undefined);
}

export function createSettingsReader({ root, proc }: HostFiles): () => CiliumSettings {
  if (root === undefined) return () => ({});
  return untilChanged(root, SETTINGS_FILE, (name) => ({
    ...look(() => parseSettings(root.document(name).value ?? "")).value,
    passesUnserved: startedWith(proc, "enable-no-service-endpoints-routable") === "false",
  }));
}

/** `cilium-dbg endpoint config` can put one endpoint, such as the host's, in audit mode or take it out. */
export function auditModeOf(root: FileTree | undefined, endpoint: number): boolean | undefined {
  const header = root?.document(`${STATE_FOLDER}/${endpoint}/ep_config.h`).value;
  const directive = header?.match(/^#(define|undef) POLICY_AUDIT_MODE\b/m)?.[1];
  return directive === undefined ? undefined : directive === "define";
}
