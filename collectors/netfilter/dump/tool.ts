import { codeOf } from "../../errors.ts";

const TIME_LIMIT_SECONDS = 20;
const OUTPUT_LIMIT_MIB = 256;

const PACKAGES: ReadonlyMap<string, string> = new Map([
  ["nft", "nftables"],
  ["ipset", "ipset"],
]);

export class ToolError extends Error {
  readonly reason: "missing" | "refused" | "broken";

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

function failure(
  command: string,
  error: Error & { signal?: string | null; killed?: boolean },
  stderr: string,
): ToolError {
  const code = codeOf(error);
  const said = stderr.trim().split("\n", 1)[0]?.slice(0, 300);
  const broken = (what: string): ToolError =>
    new ToolError("broken", `${command} ${what}. Check that it works when run by hand, or upgrade it.`);
  if (code === "ENOENT") {
    return new ToolError(
      "missing",
      `${command} is not on the PATH. Install the ${PACKAGES.get(command) ?? "iptables"} package, and have /usr/sbin on the PATH.`,
    );
  }
  if (/not permitted|permission denied|must be root/i.test(stderr))
    return new ToolError("refused", `${command} was refused (${said}). ${NEEDS_PRIVILEGE}`);
  if (code === "ERR_CHILD_PROCESS_STDIO_MAXBUFFER") return broken(`printed more than ${OUTPUT_LIMIT_MIB} MiB`);
  if (code !== undefined) return broken(`could not be started (${code})`);
  if (error.killed) return broken(`timed out after ${TIME_LIMIT_SECONDS} s`);
  return broken(`${error.signal ? `crashed with ${error.signal}` : "failed"}${said ? ` (${said})` : ""}`);
}

/** Runs a program that lists rules, with no shell and within limits. */
export async function runTool(command: string, args: readonly string[], signal: AbortSignal): Promise<ToolOutput> {
  const { execFile } = await import("node:child_process");
  const limits = {
    timeout: TIME_LIMIT_SECONDS * 1000,
    killSignal: "SIGKILL",
    maxBuffer: OUTPUT_LIMIT_MIB << 20,
  } as const;
  return new Promise((resolve, reject) => {
    execFile(
      command,
      args,
      { ...limits, signal, encoding: "buffer", env: { ...process.env, LC_ALL: "C" } },
      (error, stdout, stderr) => {
        if (error === null) resolve({ stdout: stdout.toString(), stderr: stderr.toString() });
        else reject(failure(command, error, stderr.toString()));
      },
    );
  });
}

export type RunTool = (command: string, ...args: string[]) => Promise<ToolOutput>;

export function cutShort(command: string, what: string): ToolError {
  return new ToolError(
    "broken",
    `The output of ${command} is incomplete: ${what}. Check that it works when run by hand, or upgrade it.`,
  );
}

export function isMissing(error: unknown): boolean {
  return error instanceof ToolError && error.reason === "missing";
}
