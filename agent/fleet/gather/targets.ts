// Which pod to ask for each of a cluster's nodes.
import type { V1Pod } from "@kubernetes/client-node";
import type { Api } from "../../../collectors/kubernetes/api.ts";
import { InputError, messageOf } from "../../../lib/errors.ts";
import { groupBy } from "../../../lib/group.ts";
import { byName } from "../../../lib/natural-order.ts";

export const AGENT_CONTAINER = "agent";

/** As Kubernetes allows it. It becomes the name of a file. */
const NODE_NAME = /^[a-z0-9][a-z0-9.-]*$/;

export type GatherTarget = { readonly node: string } & ({ readonly pod: string } | { readonly problem: string });

export interface GatherTargets {
  readonly targets: readonly GatherTarget[];
  /** Why a node without a pod would go unnoticed. */
  readonly nodesUnlisted?: string | undefined;
}

function agentOf({ status }: V1Pod) {
  return status?.containerStatuses?.find(({ name }) => name === AGENT_CONTAINER);
}

function targetOn(node: string, pods: readonly V1Pod[], namespace: string): GatherTarget {
  // During a roll-out a node may have two.
  const running = pods.filter((pod) => pod.status?.phase === "Running" && !agentOf(pod)?.state?.waiting);
  const pod = (running.find(({ metadata }) => !metadata?.deletionTimestamp) ?? running[0])?.metadata?.name;
  if (pod !== undefined) return { node, pod };
  const [first] = pods;
  if (first === undefined) return { node, problem: `It has no portscope pod in the namespace ${namespace}.` };
  const state = agentOf(first)?.state?.waiting?.reason ?? first.status?.phase ?? "Pending";
  return { node, problem: `Its pod is not running: ${state}.` };
}

/** Only one namespace is searched: whoever can make a pod in another could pose as a node's agent. */
export async function findTargets(api: Api, namespace: string): Promise<GatherTargets> {
  const { signal } = new AbortController();
  const pods: V1Pod[] = [];
  const nodes: string[] = [];
  const isOurs = ({ metadata }: V1Pod): boolean => metadata?.labels?.["app.kubernetes.io/name"] === "portscope";
  const ourPods = { resource: `pods in ${namespace}`, path: `/api/v1/namespaces/${namespace}/pods` };
  await api
    .list(ourPods, (page) => pods.push(...page.filter(isOurs)), signal)
    .catch((error) => {
      throw new InputError(messageOf(error));
    });
  const nodesUnlisted = await api
    .list(
      { resource: "nodes", path: "/api/v1/nodes" },
      (page) => nodes.push(...page.map(({ metadata }) => metadata?.name ?? "")),
      signal,
    )
    .then(() => undefined, messageOf);

  const podsOn = groupBy(pods, ({ spec }) => spec?.nodeName ?? "");
  const names = [...new Set([...nodes, ...podsOn.keys()])].filter((name) => NODE_NAME.test(name)).sort(byName);
  if (names.length === 0) {
    throw new InputError(`Found no node, and no portscope pod in the namespace ${namespace}. See --namespace.`);
  }
  return { targets: names.map((node) => targetOn(node, podsOn.get(node) ?? [], namespace)), nodesUnlisted };
}
