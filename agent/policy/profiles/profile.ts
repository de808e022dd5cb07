import type { Protocol } from "../../../lib/ip/protocol.ts";
import type { OwnerPattern, PortRange } from "../policy.ts";

/** Signs that a product runs on a node. One is enough. */
export interface Evidence {
  /** Globs for the names of interfaces. */
  readonly devices?: readonly string[];
  /** Keys of the Node's labels. */
  readonly labels?: readonly string[];
  /** Globs for the name of the operating system. */
  readonly systems?: readonly string[];
  /** Programs that hold a socket, and pods on the host's network. */
  readonly owners?: readonly OwnerPattern[];
}

/** A change to a program's settings: what to do, and the line to paste if there is one. */
export interface Remedy {
  readonly summary: string;
  readonly line?: string;
}

export interface ProfileEntry {
  readonly ports: readonly (number | PortRange)[];
  /** Default: tcp. */
  readonly protocols?: readonly Protocol[];
  /** One must match. */
  readonly owners: readonly OwnerPattern[];
  /** `loopback`: it must not leave the node. `address`: any address, but no wildcard. Default: anything. */
  readonly bind?: "loopback" | "address";
  /** For a datastore, or an overlay that anyone may send into: on a public address, only private sources may reach it. */
  readonly keptPrivate?: true;
  /** What `auto` asks for, where the owner does not show which product it is. */
  readonly evidence?: Evidence;
  readonly reason: string;
  /** How to fix a port that is bound more widely than `bind`. */
  readonly remedy?: Remedy;
  /** Its pod may use a hostPort. Any other entry casts no doubt on a hostPort whose pod is unknown. */
  readonly asHostPort?: true;
  /** The only addresses on which it may answer. */
  readonly addresses?: readonly string[];
  /** For a forward, which has no owner: the address that it must lead to. */
  readonly leadsTo?: string;
  /** The vendor that ships it wider than `bind`. That is still a finding, but only `info`. */
  readonly shippedWideBy?: string;
}

export interface Profile {
  readonly evidence?: Evidence;
  readonly entries: readonly ProfileEntry[];
}

export const UDP: readonly Protocol[] = ["udp"];
export const TCP_AND_UDP: readonly Protocol[] = ["tcp", "udp"];
export const NODEPORT_RANGE: PortRange = [30000, 32767];
export const UNPRIVILEGED_PORTS: PortRange = [1024, 65535];

/** Places that only root can write to. A program's file name alone is as easy to choose as its process name. */
const SYSTEM_FOLDERS = [
  "/usr/*",
  "/bin",
  "/sbin",
  "/lib/systemd",
  "/opt/bin",
  "/snap/*",
  "/home/kubernetes/bin",
  "/var/lib/minikube/binaries/*",
];

function installed(names: readonly string[]): string[] {
  return names.flatMap((name) => SYSTEM_FOLDERS.map((folder) => `${folder}/${name}`));
}

/** A container chooses the paths inside it, so these match only outside one. An empty glob matches a missing key. */
export function hostPrograms(...names: string[]): OwnerPattern[] {
  return installed(names).map((exe) => ({ exe, container: "", namespace: "" }));
}

/**
 * On the host or in a container, but not in a pod that has a name: that is judged by its workload. Installers unpack
 * Kubernetes anywhere, so any `bin` folder will do for a program that root runs, as root could write to /usr too.
 */
export function programs(...names: string[]): OwnerPattern[] {
  return [
    ...installed(names).map((exe) => ({ exe, namespace: "" })),
    ...names.map((name) => ({ exe: `*/bin/${name}`, user: "root", namespace: "" })),
  ];
}

export function units(...names: string[]): OwnerPattern[] {
  return names.map((name) => ({ unit: `${name}.service` }));
}

export function workloads(namespaces: readonly string[], ...names: string[]): OwnerPattern[] {
  return namespaces.flatMap((namespace) => names.map((workload) => ({ namespace, workload })));
}

export function systemPods(...names: string[]): OwnerPattern[] {
  return workloads(["kube-system"], ...names);
}

export function shippedWide(entry: ProfileEntry, vendor: string, evidence: Evidence): ProfileEntry {
  return { ...entry, shippedWideBy: vendor, evidence };
}

/** The API names a health-check port's Service in place of the pod that holds the socket. */
export function serviceHealthChecks(...names: string[]): ProfileEntry {
  return {
    ports: [UNPRIVILEGED_PORTS],
    owners: installed(names).map((exe) => ({ exe, service: "*" })),
    reason: "A Service's healthCheckNodePort",
  };
}

/** The kernel holds every tunnel's socket alike; only the device tells whose it is. */
export function tunnel(port: number, reason: string, ...devices: string[]): ProfileEntry {
  return { ports: [port], protocols: UDP, owners: [{ kernel: true }], evidence: { devices }, reason };
}

/** VXLAN and Geneve ask for no credentials: whoever reaches the port sends packets into the pods' network. */
export function overlay(port: number, reason: string, ...devices: string[]): ProfileEntry {
  return { ...tunnel(port, reason, ...devices), keptPrivate: true };
}
