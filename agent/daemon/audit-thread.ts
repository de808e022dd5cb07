import { parentPort, workerData } from "node:worker_threads";
import { TASKS, type TaskInput, type TaskName } from "./tasks.ts";

/** This file is the thread's program. Only the file itself knows where the bundler has put it. */
export const THREAD_URL: string = import.meta.url;
export const THREAD_NAME = "portscope audit";

/** A member of the input is sent only when it has changed. The rest keep their identity, which stages cache by. */
export interface TaskRequest {
  readonly task: TaskName;
  readonly keys: readonly string[];
  readonly changed: Readonly<Record<string, unknown>>;
}

if (workerData === THREAD_NAME) {
  const received: Record<string, unknown> = {};
  parentPort?.on("message", ({ task, keys, changed }: TaskRequest) => {
    Object.assign(received, changed);
    const input = Object.fromEntries(keys.map((key) => [key, received[key]]));
    parentPort?.postMessage(TASKS[task](input as TaskInput<"audit"> & TaskInput<"checkRules">));
  });
}
