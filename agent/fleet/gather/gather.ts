// Takes a snapshot of every node of a cluster, through the DaemonSet's pods.
import { mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createApi, parseObject } from "../../../collectors/kubernetes/api.ts";
import { loadCredentials } from "../../../collectors/kubernetes/credentials.ts";
import { type ExecResult, execInPod } from "../../../collectors/kubernetes/exec.ts";
import { InputError, messageOf } from "../../../lib/errors.ts";
import { isSameFile } from "../../../lib/output-guard.ts";
import { shorten } from "../../../lib/text.ts";
import { loadSnapshotSchema } from "../../audit/snapshot.ts";
import { MAX_STORED_BYTES, MISSING_SUFFIX } from "../../audit/stored.ts";
import { PRIVATE_FOLDER } from "../../output/access.ts";
import { writeOutputFile } from "../../output/write.ts";
import { coverageOf } from "../../report/coverage.ts";
import { AGENT_CONTAINER, findTargets, type GatherTarget } from "./targets.ts";

const COMMAND = ["portscope", "snapshot", "--output-file=-"];

export interface GatherOptions {
  readonly folder: string;
  readonly kubeconfig: string | undefined;
  readonly caFile: string | undefined;
  readonly namespace: string;
  readonly concurrency: number;
  readonly timeoutMs: number;
  onProgress(done: number, total: number): void;
}

export interface NodeOutcome {
  readonly node: string;
  readonly state: "complete" | "incomplete" | "missing";
  readonly reason: string;
}

export interface Gathered {
  readonly nodes: readonly NodeOutcome[];
  readonly nodesUnlisted?: string | undefined;
  /** The files in the folder that belong to none of these nodes. */
  readonly others: readonly string[];
}

/** Throws unless the output is a whole snapshot of that very node. Gives the collectors that could not read all. */
async function checkSnapshot(node: string, { code, stdout, stderr }: ExecResult): Promise<string[]> {
  const facts = (await loadSnapshotSchema()).safeParse(parseObject(stdout)).data;
  if (facts === undefined) {
    const said = stderr.trim() === "" ? "." : `: ${shorten(stderr.trim().replace(/\s+/g, " "), 300)}`;
    throw new Error(`portscope snapshot exited ${code} with no snapshot that this portscope can read${said}`);
  }
  if (facts.node.name.toLowerCase() !== node) throw new Error(`Its pod gave a snapshot of ${facts.node.name}.`);
  return coverageOf(facts).unread.map(({ name, status }) => `${name} ${status}`);
}

function filesOf(node: string): string[] {
  return [`${node}.json`, node + MISSING_SUFFIX];
}

/**
 * Marks every node as missing until it has been read, so that a run which is cut short cannot pass for the whole
 * cluster, nor an older snapshot for today's. Returns the files that belong to no target.
 */
function prepareFolder(folder: string, targets: readonly GatherTarget[]): string[] {
  try {
    mkdirSync(folder, { recursive: true, mode: PRIVATE_FOLDER });
    for (const { node } of targets) writeFileSync(join(folder, node + MISSING_SUFFIX), "It has not been read yet.\n");
    const own = new Set(targets.flatMap(({ node }) => filesOf(node)));
    return readdirSync(folder).filter((name) => !own.has(name) && !name.startsWith("."));
  } catch (error) {
    throw new InputError(`Cannot write to the folder ${folder}: ${messageOf(error)}.`);
  }
}

export async function gatherSnapshots(options: GatherOptions): Promise<Gathered> {
  const { folder, caFile, namespace, timeoutMs } = options;
  const credentials = await loadCredentials(options.kubeconfig, caFile);
  const { targets, nodesUnlisted } = await findTargets(createApi(credentials, caFile), namespace);
  const outputs = targets.flatMap(({ node }) => filesOf(node).map((name) => join(folder, name)));
  const clash = [options.kubeconfig, caFile].find((input) => input && outputs.some((path) => isSameFile(input, path)));
  if (clash)
    throw new InputError(`A node's file would replace ${clash}, which this command reads. Name another folder.`);
  const others = prepareFolder(folder, targets);

  async function read(target: GatherTarget): Promise<NodeOutcome> {
    const { node } = target;
    if ("problem" in target) return { node, state: "missing", reason: target.problem };
    try {
      const exec = { namespace, pod: target.pod, container: AGENT_CONTAINER, command: COMMAND };
      const result = await execInPod(credentials, caFile, { ...exec, timeoutMs, maxBytes: MAX_STORED_BYTES });
      const unread = await checkSnapshot(node, result);
      await writeOutputFile(join(folder, `${node}.json`), [result.stdout], "private");
      return { node, state: unread.length === 0 ? "complete" : "incomplete", reason: unread.join(", ") };
    } catch (error) {
      return { node, state: "missing", reason: messageOf(error) };
    }
  }

  const nodes: NodeOutcome[] = [];
  let done = 0;
  const queue = targets.entries();
  async function work(): Promise<void> {
    for (const [index, target] of queue) {
      const outcome = await read(target);
      const note = join(folder, target.node + MISSING_SUFFIX);
      if (outcome.state === "missing") await writeOutputFile(note, [`${outcome.reason}\n`]);
      else rmSync(note, { force: true });
      nodes[index] = outcome;
      options.onProgress(++done, targets.length);
    }
  }
  options.onProgress(done, targets.length);
  await Promise.all(targets.slice(0, options.concurrency).map(work));
  return { nodes, nodesUnlisted, others };
}
