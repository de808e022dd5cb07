import { once } from "node:events";
import type { Facts } from "../../collectors/facts.ts";
import type { TaskRequest } from "./audit-thread.ts";
import { TASKS, type TaskInput, type TaskName, type TaskResult } from "./tasks.ts";

const RULE_BYTES_PER_PORT = 1000;
/** About a tenth of a second's work. */
const MAX_PORTS_IN_LINE = 200;

export interface TaskRunner {
  /** One task at a time. */
  run<Name extends TaskName>(task: Name, input: TaskInput<Name>): Promise<TaskResult<Name>>;
  /** Gives back the memory that it holds. It can still run tasks afterwards. */
  release(): void;
}

function isLarge({ sockets, netfilter, ipvs, kubernetes }: Partial<Facts>): boolean {
  const dumps = [...(netfilter?.iptables.map(({ text }) => text) ?? []), ...(netfilter?.nftables ?? [])];
  const ruled = dumps.reduce((sum, dump) => sum + dump.length, 0) / RULE_BYTES_PER_PORT;
  const listed = [sockets?.listeners, ipvs?.services, kubernetes?.services].map((list) => list?.length ?? 0);
  return Math.max(ruled, ...listed) > MAX_PORTS_IN_LINE;
}

async function startThread(): Promise<TaskRunner> {
  const [{ Worker }, { THREAD_NAME, THREAD_URL }] = await Promise.all([
    import("node:worker_threads"),
    import("./audit-thread.ts"),
  ]);
  const worker = new Worker(new URL(THREAD_URL), { workerData: THREAD_NAME });
  const sent: Record<string, unknown> = {};
  return {
    async run<Name extends TaskName>(task: Name, input: TaskInput<Name>): Promise<TaskResult<Name>> {
      const changed = Object.fromEntries(Object.entries(input).filter(([key, value]) => value !== sent[key]));
      Object.assign(sent, changed);
      worker.postMessage({ task, keys: Object.keys(input), changed } satisfies TaskRequest);
      const [result] = await once(worker, "message");
      return result;
    },
    release: () => void worker.terminate(),
  };
}

/**
 * A large node's tasks would keep /metrics waiting, so where requests are served they run on a thread. A thread costs
 * memory, so a small node never starts one.
 */
export function createTaskRunner({ isServing }: { readonly isServing: boolean }): TaskRunner {
  let thread: TaskRunner | undefined;

  function release(): void {
    thread?.release();
    thread = undefined;
  }

  return {
    async run<Name extends TaskName>(task: Name, input: TaskInput<Name>): Promise<TaskResult<Name>> {
      if (!thread && !(isServing && isLarge(input))) return TASKS[task](input);
      try {
        thread ??= await startThread();
        return await thread.run(task, input);
      } catch (error) {
        release();
        throw error;
      }
    },
    release,
  };
}
