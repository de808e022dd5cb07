import { parentPort, workerData } from "node:worker_threads";
import type { Facts } from "../../collectors/facts.ts";
import type { Policy } from "../policy/policy.ts";
import { TASKS, type TaskName } from "./tasks.ts";

/** This file is the thread's program. Only the file itself knows where the bundler has put it. */
export const THREAD_URL: string = import.meta.url;
export const THREAD_NAME = "portscope audit";

/** Holds what has changed since the last request. The rest keeps its identity, which later stages cache by. */
export interface TaskRequest {
  readonly task: TaskName;
  readonly facts: Partial<Facts>;
  readonly policy?: Policy | undefined;
}

if (workerData === THREAD_NAME) {
  let facts: Facts;
  let policy: Policy;
  parentPort?.on("message", (request: TaskRequest) => {
    facts = { ...facts, ...request.facts };
    policy = request.policy ?? policy;
    parentPort?.postMessage(TASKS[request.task](facts, policy));
  });
}
