import { attempt } from "../../../lib/attempt.ts";
import { codeOf } from "../../../lib/errors.ts";

const TIME_LIMIT_SECONDS = 20;
const OUTPUT_LIMIT_MIB = 256;

export class ToolError extends Error {
  /** `overtaken`: the rules changed while they were being listed. */
  readonly reason: "missing" | "refused" | "broken" | "crashed" | "timed out" | "overtaken";

  constructor(reason: ToolError["reason"], message: string) {
    super(message);
    this.reason = reason;
  }
}

export const NEEDS_PRIVILEGE =
  "Run with sudo, or grant NET_ADMIN and NET_RAW, to see firewall rules, NodePorts and other forwarded ports.";

export interface ToolOutput {
  readonly stdout: string;
  readonly stderr: string;
}

function broken(command: string, what: string, reason: ToolError["reason"] = "broken"): ToolError {
  return new ToolError(reason, `${command} ${what}. Check that it works when run by hand, or upgrade it.`);
}

function failureToStart(command: string, error: Error): ToolError {
  if (codeOf(error) !== "ENOENT") return broken(command, `could not be started (${codeOf(error)})`);
  return new ToolError(
    "missing",
    `${command} is not on the PATH. Install the iptables package, and have /usr/sbin on the PATH.`,
  );
}

function failure(command: string, signal: string | null, stderr: string): ToolError {
  const said = stderr.trim().split("\n", 1)[0]?.slice(0, 300);
  if (/not permitted|permission denied|must be root/i.test(stderr))
    return new ToolError("refused", `${command} was refused (${said}). ${NEEDS_PRIVILEGE}`);
  const cause = said ? ` (${said})` : "";
  return signal === null
    ? broken(command, `failed${cause}`)
    : broken(command, `crashed with ${signal}${cause}`, "crashed");
}

/** Runs a program that lists rules, with no shell and within limits. */
export async function runTool(command: string, args: readonly string[], closing: AbortSignal): Promise<ToolOutput> {
  const { spawn } = await import("node:child_process");
  // A process group of its own lets us end a wrapper script together with what it started, which execFile cannot.
  const child = spawn(command, args, {
    detached: true,
    stdio: ["ignore", "pipe", "pipe"],
    env: { ...process.env, LC_ALL: "C" },
  });
  const printed = { stdout: [] as Buffer[], stderr: [] as Buffer[] };
  return new Promise((resolve, reject) => {
    const finish = (): void => {
      clearTimeout(timer);
      closing.removeEventListener("abort", onClosing);
    };
    const giveUp = (error: ToolError): void => {
      finish();
      reject(error);
      for (const stream of [child.stdout, child.stderr]) stream?.destroy();
      child.unref();
      // It may have ended by itself in the meantime.
      attempt(() => child.pid !== undefined && process.kill(-child.pid, "SIGKILL"));
    };
    const onClosing = (): void => giveUp(broken(command, "was stopped"));
    const timer = setTimeout(
      () => giveUp(broken(command, `timed out after ${TIME_LIMIT_SECONDS} s`, "timed out")),
      TIME_LIMIT_SECONDS * 1000,
    );
    closing.addEventListener("abort", onClosing);
    let bytes = 0;
    for (const name of ["stdout", "stderr"] as const) {
      child[name]?.on("data", (chunk: Buffer) => {
        printed[name].push(chunk);
        bytes += chunk.length;
        if (bytes > OUTPUT_LIMIT_MIB << 20) giveUp(broken(command, `printed more than ${OUTPUT_LIMIT_MIB} MiB`));
      });
    }
    child.on("error", (error) => giveUp(failureToStart(command, error)));
    child.on("close", (code, signal) => {
      finish();
      const stderr = Buffer.concat(printed.stderr.splice(0)).toString();
      if (code === 0) resolve({ stdout: Buffer.concat(printed.stdout.splice(0)).toString(), stderr });
      else reject(failure(command, signal, stderr));
    });
  });
}

export type RunTool = (command: string, ...args: string[]) => Promise<ToolOutput>;

export function cutShort(command: string, what: string): ToolError {
  return broken(`The output of ${command}`, `is incomplete: ${what}`);
}

export function isMissing(error: unknown): boolean {
  return error instanceof ToolError && error.reason === "missing";
}
