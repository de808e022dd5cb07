import { podUidIn } from "../node/pod.ts";

/** What a process's cgroups say of it. */
export interface CgroupPlacement {
  readonly unit?: string | undefined;
  readonly containerId?: string | undefined;
  readonly podUid?: string | undefined;
  /** Set where our cgroup namespace hides the pod's part of the path: that is, for our own pod. */
  readonly besideUs?: boolean;
}

const CONTAINER_ID = /(?<![0-9a-f])[0-9a-f]{64}(?![0-9a-f])/g;

/** /proc/PID/cgroup has a line `id:controllers:path` for each hierarchy. The path may have colons of its own. */
export function parsePaths(text: string): Map<string, string> {
  const lines = [...text.matchAll(/^\d+:([^:\n]*):(.*)$/gm)];
  return new Map(lines.map(([, controllers = "", path = ""]) => [controllers, path]));
}

/** Paths are read relative to pid 1's, as the node may itself be a container. */
export function parseCgroups(text: string, initPaths: ReadonlyMap<string, string>): CgroupPlacement {
  const found = new Map<string, CgroupPlacement>();
  for (const [controllers, path] of parsePaths(text)) {
    const base = (initPaths.get(controllers) ?? "").replace(/\/(init\.scope)?$/, "");
    const besideUs = base.startsWith("/..") && /^\/(\.\.\/[^/]*[0-9a-f]{64}[^/]*)?$/.test(path);
    const relative = `${path}/`.startsWith(`${base}/`) ? path.slice(base.length) : path;
    const placement = relative.length > 1 ? parsePath(relative) : {};
    found.set(controllers, besideUs ? { ...placement, besideUs } : placement);
  }
  // Under version 1 a runtime may move a container in only some hierarchies.
  const all = [...found.values()];
  const systemd = [found.get("name=systemd"), found.get("")];
  return (
    all.find(({ podUid }) => podUid) ??
    all.find(({ containerId }) => containerId) ??
    systemd.find((placement) => placement?.unit) ??
    systemd.find((placement) => placement?.besideUs) ??
    {}
  );
}

function parsePath(path: string): CgroupPlacement {
  const ids = [...path.matchAll(CONTAINER_ID)];
  const containerId = ids.at(-1)?.[0];
  // Users name the cgroups under their own manager, and a container those under itself: only the outermost service
  // is to be believed. Scopes are left out, as their names change with every session.
  const unit = path
    .slice(0, ids[0]?.index)
    .split("/")
    .find((name) => name.endsWith(".service"));
  const podUid = unit?.startsWith("user@") ? undefined : podUidIn(path);
  return podUid === undefined ? { unit, containerId } : { podUid, containerId };
}
