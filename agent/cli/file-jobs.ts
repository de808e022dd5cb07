// What `fleet` and `learn` make of one node's file. A job's input and results are plain data, so any thread can do it.
import { parentPort } from "node:worker_threads";
import { InputError } from "../../lib/errors.ts";
import type { FileResult } from "../audit/stored.ts";
import type { FileQuery } from "../fleet/from-files.ts";
import type { NodeDraft } from "../learn/draft.ts";
import type { Policy } from "../policy/policy.ts";

export type FileJob =
  | { readonly name: "fleet"; readonly query: FileQuery }
  | { readonly name: "learn"; readonly given: Policy | undefined };

async function createDrafter(given: Policy | undefined): Promise<(path: string) => Promise<NodeDraft>> {
  const { readSnapshot } = await import("../audit/snapshot.ts");
  const { expose } = await import("../exposure/expose.ts");
  const { draftPolicy } = await import("../learn/draft.ts");
  return async (path) => {
    const facts = await readSnapshot(path);
    return draftPolicy(facts, expose(facts), given);
  };
}

export async function startJob(job: FileJob): Promise<(path: string) => Promise<FileResult<unknown>>> {
  const read =
    job.name === "learn"
      ? await createDrafter(job.given)
      : await (await import("../fleet/from-files.ts")).createNodeReader(job.query);
  return async (path) => {
    try {
      return { node: await read(path) };
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      return { problem: error.message };
    }
  };
}

/** In a thread of its own: answers each path with what the job made of that file. */
export async function serveJob(job: FileJob): Promise<void> {
  const read = await startJob(job);
  parentPort?.on("message", async (path: string) => parentPort?.postMessage(await read(path)));
}
