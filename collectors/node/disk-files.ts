// The files on the host's disks. One that lies on a mount which may not answer is read with a deadline.
import { AsyncLocalStorage } from "node:async_hooks";
import { Stats } from "node:fs";
import { join } from "node:path";
import { messageOf } from "../../lib/errors.ts";
import { checkInput } from "../../lib/output-guard.ts";
import { listed } from "../../lib/text.ts";
import type { FileRequest } from "./file-reader.ts";
import { type FileTree, type Found, filesUnder, filesWithin, look } from "./files.ts";
import { localPath } from "./mounts.ts";
import { type ReaderProcess, startReaderProcess } from "./reader-process.ts";

const DEADLINE_SECONDS = 3;
/** With this many paths given up on, no more such mounts are asked. That bounds both the wait and the stuck processes. */
const MOST_GIVEN_UP = 6;
/** Longer than the pause between the two readings of a single audit. */
const RETRY_AFTER_MS = 10_000;
/** No file has this name, so whoever opens it fails at once. */
const NO_PATH = "/dev/null/unanswered";

/** One reader serves the whole process. */
let reader: ReaderProcess | undefined;
let lastGivenUpAt = 0;
let unreadCount = 0;
const givenUp = new Map<string, { readonly reader: ReaderProcess; readonly cause: string }>();
const unreadPaths = new AsyncLocalStorage<Map<string, string>>();

/** Runs `task`, and says which files it had to do without, if any. */
export async function noticingUnread<T>(task: () => Promise<T>): Promise<{ result: T; unread: string | undefined }> {
  const causes = new Map<string, string>();
  const result = await unreadPaths.run(causes, task);
  const [cause] = causes.values();
  return { result, unread: cause && `Cannot read ${listed([...causes.keys()], 3)}: ${cause}.` };
}

function unread(path: string, cause: string): Found<never> {
  unreadCount++;
  unreadPaths.getStore()?.set(path, cause);
  return { problem: "failed", error: new Error(cause) };
}

/** Undefined if the file is not known to be local. */
function readDirectly({ top, isRoot, method, name, maxMebibytes }: FileRequest): Found<unknown> | undefined {
  const path = isRoot
    ? localPath(top, name)
    : top === "" || top.startsWith("/")
      ? localPath("", `${top}/${name}`)
      : undefined;
  if (path === undefined) return undefined;
  if (method === "path") return { value: path };
  if (method === "link") return (isRoot ? filesWithin(top) : filesUnder(top)).link(name);
  return filesUnder("")[method](path, maxMebibytes);
}

function ask<T>(request: FileRequest): Found<T> {
  // A path is tried again only when the process that was stuck on it has gone.
  for (const [path, { reader }] of givenUp) {
    if (reader.hasEnded() && performance.now() - lastGivenUpAt > RETRY_AFTER_MS) givenUp.delete(path);
  }
  const path = join(request.top, `/${request.name}`);
  const direct = readDirectly(request);
  if (direct !== undefined) {
    // The mount that hung there has gone.
    if (givenUp.get(path)?.reader.hasEnded()) givenUp.delete(path);
    return direct as Found<T>;
  }
  const earlier = givenUp.get(path) ?? (givenUp.size >= MOST_GIVEN_UP ? [...givenUp.values()][0] : undefined);
  if (earlier) return unread(path, earlier.cause);

  if (reader === undefined || reader.hasEnded()) reader = startReaderProcess();
  const asked = reader;
  const { value: reply, problem, error } = look(() => asked.ask(request, DEADLINE_SECONDS * 1000));
  if (reply?.problem !== undefined) {
    return { problem: reply.problem, error: Object.assign(new Error(reply.message), { code: reply.code }) };
  }
  if (reply !== undefined) return { value: reply.value as T };

  const cause =
    problem === "absent"
      ? `a file system gave no answer in ${DEADLINE_SECONDS} s. Look for a FUSE or NFS mount that hangs`
      : messageOf(error);
  asked.kill();
  reader = undefined;
  givenUp.set(path, { reader: asked, cause });
  lastGivenUpAt = performance.now();
  return unread(path, cause);
}

function createTree(top: string, isRoot: boolean, folder = ""): FileTree {
  const within = (name: string): string => (folder === "" ? name : `${folder}/${name.replace(/^\//, "")}`);
  const call = <T>(method: FileRequest["method"], name: string, maxMebibytes?: number): Found<T> =>
    ask({ top, isRoot, method, name: within(name), maxMebibytes });
  const path = (name: string): string =>
    isRoot ? (call<string>("path", name).value ?? NO_PATH) : filesUnder(top).path(name);
  return {
    path,
    text: (name) => call("text", name),
    record: (name) => call("record", name),
    document(name, maxMebibytes): Found<string> {
      const found = call<string>("document", name, maxMebibytes);
      if (found.problem !== undefined) return found;
      return look(() => {
        checkInput(path(name));
        return found.value;
      });
    },
    link: (name) => call("link", name),
    stat(name): Found<Stats> {
      const found = call<Stats>("stat", name);
      return found.problem === undefined ? { value: Object.setPrototypeOf(found.value, Stats.prototype) } : found;
    },
    list: (name) => call("list", name),
    version(name): Found<string> {
      // Whatever was remembered while a file could not be read must be read again.
      const found = call<string>("version", name);
      return found.problem === undefined ? { value: `${found.value} ${unreadCount}` } : found;
    },
    under: (name) => (isRoot ? createTree(top, true, within(name)) : filesOnDisk(path(name))),
  };
}

/** For a folder whose links the kernel may follow. */
export function filesOnDisk(top: string): FileTree {
  return createTree(top, false);
}

/** For the root of the host or of a container. Left to the kernel, an absolute link in it would lead to our files. */
export function filesOfRoot(root: string): FileTree {
  return root === "/" ? filesOnDisk("") : createTree(root, true);
}
