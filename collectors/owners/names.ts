import { entryOf } from "../../lib/memoize.ts";
import { withoutUndefined } from "../../lib/plain.ts";
import { haveSameMembers } from "../../lib/shallow.ts";
import { untilChanged } from "../node/files.ts";
import { podUidOf } from "../node/pod.ts";
import type { View } from "../node/view.ts";
import { type CgroupPlacement, parseCgroups, parsePaths } from "./cgroup.ts";
import { createDockerReader, type DockerContainers } from "./docker.ts";
import type { Holder } from "./facts.ts";
import { parsePasswd } from "./passwd.ts";
import { type PodName, parseContainerLinks, parsePodFolders, workloadOf } from "./pod-logs.ts";
import { podmanContainerOf } from "./podman.ts";
import type { ProcessState } from "./process.ts";
import type { SocketHolder } from "./search.ts";

/** What the host's files call its users, pods and containers. */
export interface HostNames {
  readonly users: ReadonlyMap<number, string>;
  readonly pods: ReadonlyMap<string, PodName>;
  readonly podContainers: ReadonlyMap<string, string>;
  readonly docker: DockerContainers;
  readonly podman: (process: ProcessState) => string | undefined;
  /** What the text of a process's cgroup file says of it. */
  readonly place: (cgroups: string) => CgroupPlacement;
  readonly ourPodUid: string | undefined;
}

/** Gives the same object while none of those files has changed. */
export function createNameReader({ files: { proc, root } }: View): () => HostNames {
  const initPaths = parsePaths(proc.text("1/cgroup").value ?? "");
  let names: HostNames = {
    users: new Map(),
    pods: new Map(),
    podContainers: new Map(),
    docker: new Map(),
    podman: (process: ProcessState): string | undefined => podmanContainerOf(proc, process),
    place: (cgroups: string): CgroupPlacement => parseCgroups(cgroups, initPaths),
    ourPodUid: podUidOf(proc.under("self")),
  };
  if (root === undefined) return () => names;
  const readUsers = untilChanged(root, "/etc/passwd", (name) => parsePasswd(root.document(name).value ?? ""));
  const readPods = untilChanged(root, "/var/log/pods", (name) => parsePodFolders(root.list(name).value ?? []));
  const readPodContainers = untilChanged(root, "/var/log/containers", (name) =>
    parseContainerLinks(root.list(name).value ?? []),
  );
  const readDocker = createDockerReader(proc, root);
  return (): HostNames => {
    const read = { users: readUsers(), pods: readPods(), podContainers: readPodContainers(), docker: readDocker() };
    const now = { ...names, ...read };
    if (!haveSameMembers(now, names)) names = now;
    return names;
  };
}

/** A process may hold thousands of sockets, so a caller with many passes the same `processes` each time. */
export function nameHolder(
  { descriptor, process }: SocketHolder,
  names: HostNames,
  nodeName: string,
  socketUnit?: string,
  processes = new Map<ProcessState, Holder>(),
): Holder {
  const holder = entryOf(processes, process, () => nameProcess(process, names, nodeName));
  return { fd: descriptor.fd, ...holder, ...(socketUnit !== undefined && { unit: socketUnit }) };
}

export function nameProcess(process: ProcessState, names: HostNames, nodeName: string): Holder {
  const { pid, startTime, name, exe, uid, cgroups } = process;
  const placement = names.place(cgroups);
  const id = placement.containerId;
  const podUid = placement.podUid ?? (placement.besideUs ? names.ourPodUid : undefined);
  const pod = podUid === undefined ? undefined : names.pods.get(podUid);
  const known = id === undefined ? undefined : (names.podContainers.get(id) ?? names.docker.get(id)?.name);
  const holder: Holder = {
    pid,
    startTime,
    process: name,
    exe,
    user: uid === undefined ? undefined : (names.users.get(uid) ?? `${uid}`),
    unit: placement.unit,
    container: known ?? (podUid === undefined ? names.podman(process) : undefined) ?? id?.slice(0, 12),
    podUid,
    ...pod,
    workload: podUid && pod && workloadOf(pod.pod, podUid, nodeName),
  };
  return withoutUndefined(holder);
}
