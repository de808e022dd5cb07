// Tells the paths that lie wholly on local file systems, which always answer, from those that may wait for a daemon or
// a server. In doubt a path is of the second kind.
import { closeSync, openSync } from "node:fs";
import { resolve } from "node:path";
import { attempt } from "../../lib/attempt.ts";
import { filesUnder, resolveWithin } from "./files.ts";
import { loadLibc } from "./libc.ts";

/** Not proc, whose links lead into other processes' mounts. */
const LOCAL_TYPES =
  /^(ext[234]|xfs|btrfs|zfs|f2fs|bcachefs|erofs|squashfs|vfat|rootfs|ramfs|tmpfs|devtmpfs|sysfs|cgroup2?|bpf|overlay)$/;
const ROOT_OF_PROCESS = /^(\/.*\/\d+)\/root$/;
const POLLPRI = 2;

/** The mount points at which a read may wait. Undefined if a process's mounts are not known. */
type SlowMounts = ReadonlySet<string> | undefined;

const unescaped = (field: string): string =>
  field.replace(/\\([0-7]{3})/g, (_, octal: string) => String.fromCharCode(Number.parseInt(octal, 8)));

/** `ofNode` is for an overlay, which is as slow as its layers: a lazily pulled image has them on FUSE. */
export function slowMountsIn(mountinfo: string, ofNode?: () => SlowMounts): SlowMounts {
  const mounts = [...mountinfo.matchAll(/^(?:\S+ ){4}(\S+) .*? - (\S+) \S* (.*)$/gm)].map(
    ([, point = "", type = "", options = ""]) => ({ point: unescaped(point), type, options }),
  );
  if (!mounts.some(({ point }) => point === "/")) return undefined;
  const slow = new Set(mounts.flatMap(({ point, type }) => (LOCAL_TYPES.test(type) ? [] : point)));
  const overlays = mounts.filter(({ type }) => type === "overlay");
  const under = overlays.length > 0 && ofNode ? ofNode() : new Set(slow);
  for (const { point, options } of overlays) {
    const layers = [...options.matchAll(/(?:lower|upper|data)dir\+?=([^,]+)/g)].flatMap(([, list = ""]) =>
      unescaped(list).split(/:+/),
    );
    if (!under || layers.some((layer) => !layer.startsWith("/") || liesUnder(under, layer))) slow.add(point);
  }
  return slow;
}

function liesUnder(points: ReadonlySet<string>, path: string): boolean {
  return points.has("/") || path.split("/").some((_, end, names) => points.has(names.slice(0, end + 1).join("/")));
}

/** An open mountinfo tells of each change by poll(). It also keeps its namespace alive, so few are kept open. */
const watched = new Map<string, { readonly fd: number; readonly pollfd: Buffer; readonly slow: SlowMounts }>();

function slowMountsOf(process: string): SlowMounts {
  const known = watched.get(process);
  const poll = attempt(() => loadLibc().func("int poll(void *, unsigned long, int)"));
  if (known && poll?.(known.pollfd, 1, 0) === 0) return known.slow;
  if (known) closeSync(known.fd);
  watched.delete(process);

  const files = filesUnder(process);
  const isLasting = /\/(self|1)$/.test(process);
  const fd = isLasting && poll ? attempt(() => openSync(files.path("mountinfo"), "r")) : undefined;
  const init = process.replace(/[^/]+$/, "1");
  const slow = slowMountsIn(
    files.text("mountinfo").value ?? "",
    process === init ? undefined : () => slowMountsOf(init),
  );
  if (fd !== undefined) {
    const pollfd = Buffer.alloc(8);
    new Int32Array(pollfd.buffer, 0, 1)[0] = fd;
    new Int16Array(pollfd.buffer, 4, 1)[0] = POLLPRI;
    watched.set(process, { fd, pollfd, slow });
  }
  return slow;
}

/**
 * The path of `name` with its links followed, as if `root` were /. Undefined if the way to it meets a mount that may
 * not answer, which is then not touched.
 */
export function localPath(root: string, name: string): string | undefined {
  const process = ROOT_OF_PROCESS.exec(root)?.[1];
  const slow = slowMountsOf(process ?? "/proc/self");
  if (slow === undefined || slow.has("/")) return undefined;
  if (process !== undefined) return resolveWithin(root, name, (path) => !slow.has(path.slice(root.length)));
  const isLocal = (path: string): boolean => !slow.has(path);
  const top = root === "" ? "" : resolveWithin("", resolve(root), isLocal);
  return top === undefined ? undefined : resolveWithin(top, name, isLocal);
}
