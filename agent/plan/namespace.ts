// Starts the rehearsal in a network namespace of its own, which ends with it.
import { type ExecFileException, execFile } from "node:child_process";
import { readlinkSync } from "node:fs";
import { extname } from "node:path";
import { fileURLToPath } from "node:url";
import { attempt } from "../../lib/attempt.ts";
import type { RehearsalReply, RehearsalRequest } from "./rehearsal/protocol.ts";
import { Unknowable } from "./unknowable.ts";

/** The bundle has no folders. */
const PROGRAM = extname(import.meta.url) === ".ts" ? "rehearsal/plan-rehearsal.ts" : "plan-rehearsal.js";
/** Without CAP_SYS_ADMIN, a user namespace gives the right to make one. */
const WAYS = [["--net"], ["--user", "--map-root-user", "--net"]];
const LIMITS = { timeout: 300_000, killSignal: "SIGKILL", maxBuffer: 1 << 29 } as const;

interface Ended {
  readonly error: ExecFileException | null;
  readonly stdout: string;
  readonly stderr: string;
}

function unshare(way: readonly string[], input: string): Promise<Ended> {
  const program = [process.execPath, ...process.execArgv, fileURLToPath(new URL(PROGRAM, import.meta.url))];
  return new Promise((resolve) => {
    const { stdin } = execFile("unshare", [...way, "--", ...program], LIMITS, (error, stdout, stderr) =>
      resolve({ error, stdout, stderr }),
    );
    stdin?.on("error", () => {}).end(input);
  });
}

export async function inNewNamespace(request: Omit<RehearsalRequest, "outside">): Promise<RehearsalReply> {
  const outside = attempt(() => readlinkSync("/proc/self/ns/net"));
  if (outside === undefined) throw new Unknowable("Only Linux, with /proc mounted, can load rules to try them.");
  const input = JSON.stringify({ ...request, outside });
  let cause = "";
  for (const way of WAYS) {
    const { error, stdout, stderr } = await unshare(way, input);
    if (error === null && stdout !== "") return JSON.parse(stdout) as RehearsalReply;
    if (error?.code === "ENOENT") throw new Unknowable("unshare is not on the PATH. Install the util-linux package.");
    cause = stderr.trim().split("\n", 1)[0] || `${error?.signal ?? "it said nothing"}`;
    if (!cause.startsWith("unshare:")) throw new Unknowable(`The process that tries the change failed: ${cause}.`);
  }
  throw new Unknowable(
    `No network namespace can be made to try the change in (${cause}). That takes CAP_SYS_ADMIN and CAP_NET_ADMIN, as with sudo, or the right to make a user namespace.`,
  );
}
