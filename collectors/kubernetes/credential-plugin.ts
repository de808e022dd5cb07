// Runs a kubeconfig's `exec` plugin as client-go does. The JavaScript client gives it no KUBERNETES_EXEC_INFO and no
// time limit, and runs it again for every request unless its result has an expiry.
import { type ExecFileException, execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { promisify } from "node:util";
import type { Cluster } from "@kubernetes/client-node";
import * as z from "zod";
import { attempt } from "../../lib/attempt.ts";
import { codeOf } from "../../lib/errors.ts";

const TIME_LIMIT_MS = 30_000;

const execSchema = z.object({
  apiVersion: z.enum(["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"]),
  command: z.string().min(1),
  args: z.array(z.coerce.string()).nullish(),
  env: z.array(z.object({ name: z.string(), value: z.coerce.string() })).nullish(),
  installHint: z.string().nullish(),
  provideClusterInfo: z.boolean().nullish(),
  interactiveMode: z.enum(["Never", "IfAvailable"], "must not be Always: portscope has no terminal to give").nullish(),
});

const credentialSchema = z.object({
  apiVersion: z.string(),
  status: z
    .object({
      token: z.string().optional(),
      clientCertificateData: z.string().optional(),
      clientKeyData: z.string().optional(),
      expirationTimestamp: z.iso.datetime({ offset: true }).nullish(),
    })
    .refine(({ token, clientCertificateData, clientKeyData }) => token || (clientCertificateData && clientKeyData)),
});

type Exec = z.infer<typeof execSchema>;
export type PluginCredential = z.infer<typeof credentialSchema>["status"];

export interface PluginSetting {
  /** The kubeconfig's, from which a command with a slash is found. */
  readonly folder: string;
  readonly cluster: Cluster;
  /** The cluster's extension for its plugin. */
  readonly config?: unknown;
  readonly timeLimitMs?: number | undefined;
}

function clusterInfo({ cluster, config }: PluginSetting): object {
  return {
    server: cluster.server,
    "tls-server-name": cluster.tlsServerName,
    "certificate-authority-data": cluster.caData ?? (cluster.caFile && readFileSync(cluster.caFile, "base64")),
    "proxy-url": cluster.proxyUrl,
    config,
  };
}

function describeFailure(error: unknown, { installHint }: Exec, timeLimitMs: number): string {
  if (codeOf(error) === "ENOENT") return `was not found${installHint ? `. ${installHint.trim()}` : ""}`;
  const { killed, code, signal, stderr } = error as ExecFileException;
  if (killed && code === null) return `did not finish in ${timeLimitMs / 1000} s`;
  const lastLine = stderr?.trim().split("\n").at(-1)?.slice(0, 300);
  return `failed (${code ?? signal})${lastLine ? `: ${lastLine}` : ""}`;
}

async function runPlugin(exec: Exec, setting: PluginSetting): Promise<PluginCredential> {
  const { apiVersion, command } = exec;
  const { folder, timeLimitMs = TIME_LIMIT_MS } = setting;
  const spec = { interactive: false, cluster: exec.provideClusterInfo ? clusterInfo(setting) : undefined };
  const env = {
    ...process.env,
    ...Object.fromEntries(exec.env?.map(({ name, value }) => [name, value]) ?? []),
    KUBERNETES_EXEC_INFO: JSON.stringify({ kind: "ExecCredential", apiVersion, spec }),
  };
  const fail = (reason: string): never => {
    throw new Error(`the credential plugin ${command} ${reason}`);
  };
  const program = command.includes("/") ? resolve(folder, command) : command;
  const running = promisify(execFile)(program, exec.args ?? [], { env, timeout: timeLimitMs, killSignal: "SIGKILL" });
  running.child.stdin?.end();
  const { stdout } = await running.catch((error) => fail(describeFailure(error, exec, timeLimitMs)));
  // What it printed is never quoted: it may hold a token.
  const { data } = credentialSchema.safeParse(attempt(() => JSON.parse(stdout)));
  if (data === undefined) return fail("printed no ExecCredential with a token, or with a certificate and its key");
  return data.apiVersion === apiVersion ? data.status : fail(`answered in another version than ${apiVersion}`);
}

/** Requests share one run. Its result is kept until it expires, and for good if it names no time. */
export function createPlugin(written: unknown, setting: PluginSetting): () => Promise<PluginCredential> {
  const { data: exec, error } = execSchema.safeParse(written);
  if (exec === undefined) throw new Error(`its exec.${error.issues[0]?.path.join(".")}: ${error.issues[0]?.message}`);
  let current: Promise<PluginCredential> | undefined;
  let expiresAt = Number.POSITIVE_INFINITY;

  async function renew(valid: Exec): Promise<PluginCredential> {
    expiresAt = Number.POSITIVE_INFINITY;
    try {
      const credential = await runPlugin(valid, setting);
      if (credential.expirationTimestamp) expiresAt = Date.parse(credential.expirationTimestamp);
      return credential;
    } catch (failure) {
      expiresAt = 0;
      throw failure;
    }
  }

  return () => {
    if (current === undefined || Date.now() >= expiresAt) current = renew(exec);
    return current;
  };
}
