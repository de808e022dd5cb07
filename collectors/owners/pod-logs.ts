export interface PodName {
  readonly namespace: string;
  readonly pod: string;
}

// The letters from which Kubernetes makes its random suffixes and template hashes.
const RANDOM = "[bcdfghjklmnpqrstvwxz2456789]";
/** What a Deployment, a CronJob, an indexed Job, a DaemonSet or Job, and a StatefulSet add. */
const GENERATED_SUFFIX = new RegExp(`(?:(?:-${RANDOM}{6,10}|-\\d{8,10})?-${RANDOM}{5}|-\\d+)$`);

/** By uid, from the folders of /var/log/pods: `<namespace>_<pod>_<uid>`. */
export function parsePodFolders(names: readonly string[]): ReadonlyMap<string, PodName> {
  const pods = new Map<string, PodName>();
  for (const name of names) {
    const [namespace, pod, uid] = name.split("_");
    if (namespace && pod && uid) pods.set(uid, { namespace, pod });
  }
  return pods;
}

/** Container names by id, from the links of /var/log/containers: `<pod>_<namespace>_<container>-<id>.log`. */
export function parseContainerLinks(names: readonly string[]): ReadonlyMap<string, string> {
  const containers = new Map<string, string>();
  for (const name of names) {
    const [, container, id] = /^[^_]+_[^_]+_(.+)-([0-9a-f]{64})\.log$/.exec(name) ?? [];
    if (container && id) containers.set(id, container);
  }
  return containers;
}

/** The pod's name, less what differs from node to node. */
export function workloadOf(pod: string, podUid: string, nodeName: string): string {
  // A static pod's uid is a hash without dashes, and the kubelet adds the node's name to its own.
  if (podUid.includes("-")) return pod.replace(GENERATED_SUFFIX, "") || pod;
  const shortName = nodeName.toLowerCase().split(".", 1)[0];
  const end = `${pod}.`.lastIndexOf(`-${shortName}.`);
  return end > 0 ? pod.slice(0, end) : pod;
}
