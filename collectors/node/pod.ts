import { tryText } from "./files.ts";

const POD_UID = "[0-9a-f]{8}(?:[-_]?[0-9a-f]{4}){3}[-_]?[0-9a-f]{12}";
const POD_IN_CGROUP = new RegExp(`(?:^|[/-])pod(${POD_UID})(?=$|[/.])`, "g");
const KUBELET_MOUNT = new RegExp(
  `^\\d+ \\d+ \\S+ \\S*/pods/(${POD_UID})/(?:etc-hosts /etc/hosts|containers/\\S+ /dev/termination-log) `,
  "m",
);

/** The innermost pod that a cgroup path names. systemd writes its dashes as underscores. */
export function podUidIn(cgroupPath: string): string | undefined {
  return [...cgroupPath.matchAll(POD_IN_CGROUP)].at(-1)?.[1]?.replaceAll("_", "-");
}

/** A cgroup namespace hides a process's own pod from it, but the files that the kubelet mounts still name it. */
export function podUidOf(processFolder: string): string | undefined {
  const mounted = KUBELET_MOUNT.exec(tryText(`${processFolder}/mountinfo`) ?? "")?.[1];
  return mounted ?? (tryText(`${processFolder}/cgroup`) ?? "").split("\n").map(podUidIn).find(Boolean);
}

/** True in a pod without hostPID. */
export function initIsInOurPod(procfs: string): boolean {
  const ours = podUidOf(`${procfs}/self`);
  if (ours !== undefined && ours === podUidOf(`${procfs}/1`)) return true;
  // With shareProcessNamespace pid 1 is the sandbox, whose cgroup lies beside ours.
  if (ours !== undefined && /^0::\/\.\.\/[^/]*[0-9a-f]{64}[^/]*$/m.test(tryText(`${procfs}/1/cgroup`) ?? ""))
    return true;
  // The kubelet sets this variable in every container.
  const isContainer = (name: string): boolean =>
    `\0${tryText(`${procfs}/${name}/environ`)}`.includes("\0KUBERNETES_SERVICE_HOST=");
  return isContainer("self") && isContainer("1");
}
