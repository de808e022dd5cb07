import { once } from "node:events";
import { COLLECTOR_NAMES } from "../../collectors/collector.ts";
import type { Facts } from "../../collectors/facts.ts";
import type { Policy } from "../policy/policy.ts";
import type { TaskRequest } from "./audit-thread.ts";
import { TASKS, type TaskName, type TaskResults } from "./tasks.ts";

const RULE_BYTES_PER_PORT = 1000;
/** About a tenth of a second's work. */
const MAX_PORTS_IN_LINE = 200;

export interface TaskRunner {
  /** One task at a time. */
  run<Name extends TaskName>(task: Name, facts: Facts, policy: Policy): Promise<TaskResults[Name]>;
  /** Gives back the memory that it holds. It can still run tasks afterwards. */
  release(): void;
}

function isLarge({ sockets, netfilter, ipvs, kubernetes }: Facts): boolean {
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
  let sent: { readonly facts: Facts; readonly policy: Policy } | undefined;
  return {
    async run<Name extends TaskName>(task: Name, facts: Facts, policy: Policy): Promise<TaskResults[Name]> {
      const { collectedAt, node, collectors } = facts;
      const changed = COLLECTOR_NAMES.filter((part) => facts[part] !== sent?.facts[part]);
      const request: TaskRequest = {
        task,
        facts: { collectedAt, node, collectors, ...Object.fromEntries(changed.map((part) => [part, facts[part]])) },
        policy: policy === sent?.policy ? undefined : policy,
      };
      sent = { facts, policy };
      worker.postMessage(request);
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
    async run<Name extends TaskName>(task: Name, facts: Facts, policy: Policy): Promise<TaskResults[Name]> {
      if (!isServing || !isLarge(facts)) {
        release();
        return TASKS[task](facts, policy);
      }
      try {
        thread ??= await startThread();
        return await thread.run(task, facts, policy);
      } catch (error) {
        release();
        throw error;
      }
    },
    release,
  };
}
