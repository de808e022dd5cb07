// Does a job on each of many files, on several cores if there are enough files, and shows how far it is.
import { once } from "node:events";
import { availableParallelism } from "node:os";
import { Worker } from "node:worker_threads";
import { checkInput } from "../../lib/output-guard.ts";
import type { FileResult, ReadFiles } from "../audit/stored.ts";
import { type FileJob, startJob } from "./file-jobs.ts";
import { showProgress } from "./progress.ts";

/** A thread takes as long to start, and to compile its code, as a few dozen small nodes take to audit. */
const FILES_FOR_A_THREAD = 50;
/** Each holds one whole node in memory. */
const MOST_THREADS = 4;

interface Reader {
  read(path: string): Promise<FileResult<unknown>>;
  close?(): unknown;
}

function startThread(job: FileJob): Reader {
  const thread = new Worker(new URL("run.js", import.meta.url), { workerData: job });
  return {
    async read(path): Promise<FileResult<unknown>> {
      // Only this thread knows where the output goes.
      checkInput(path);
      thread.postMessage(path);
      return (await once(thread, "message"))[0];
    },
    close: () => thread.terminate(),
  };
}

/** `T` is what that job makes of a file. */
export function readingFiles<T>(job: FileJob): ReadFiles<T> {
  return async (paths) => {
    const threads = Math.min(Math.floor(paths.length / FILES_FOR_A_THREAD), availableParallelism(), MOST_THREADS);
    const readers: Reader[] =
      threads === 0 ? [{ read: await startJob(job) }] : Array.from({ length: threads }, () => startThread(job));
    const results: FileResult<T>[] = [];
    const pending = paths.entries();
    let done = 0;

    async function work({ read }: Reader): Promise<void> {
      for (const [index, path] of pending) {
        results[index] = (await read(path)) as FileResult<T>;
        showProgress(++done, paths.length);
      }
    }

    try {
      await Promise.all(readers.map(work));
      return results;
    } finally {
      await Promise.all(readers.map((reader) => reader.close?.()));
    }
  };
}
