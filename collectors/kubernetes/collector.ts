import { existsSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import type { BpfFacts } from "../bpf/facts.ts";
import type { CollectOptions, Collector, Reading } from "../collector.ts";
import { detectDataPlane } from "../data-planes/index.ts";
import type { DataPlane } from "../data-planes/plane.ts";
import type { OwnerFacts } from "../owners/facts.ts";
import type { Cluster, ClusterView } from "./cluster.ts";
import type { KubeProxySettings, KubernetesFacts } from "./facts.ts";
import { createHostProxyReader } from "./proxy-process.ts";

const POD_TOKEN = "/var/run/secrets/kubernetes.io/serviceaccount/token";

export interface KubernetesInput {
  readonly owners?: OwnerFacts | undefined;
  readonly bpf?: BpfFacts | undefined;
}

function hasCredentials({ kubeconfig }: CollectOptions): boolean {
  return kubeconfig !== undefined || (Boolean(process.env.KUBERNETES_SERVICE_HOST) && existsSync(POD_TOKEN));
}

/** The ConfigMap says what is intended. Only the process shows whether it is read, and which flags it overrides. */
function chooseSettings(configMap?: KubeProxySettings, host?: KubeProxySettings): KubeProxySettings | undefined {
  if (configMap === undefined || host === undefined) return configMap ?? host;
  if (host.origin === "flags") return { ...configMap, unused: true };
  return host.ignoredKey?.startsWith("--") ? { ...configMap, ignoredKey: host.ignoredKey } : configMap;
}

function ageOf(time: string): string {
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60_000);
  if (minutes < 1) return "less than a minute";
  return minutes < 120 ? `${minutes} min` : `${Math.floor(minutes / 60)} h`;
}

function readingOf(
  facts: KubernetesFacts,
  view: ClusterView | undefined,
  hostProblem: string | undefined,
  unread: DataPlane | undefined,
): Reading<KubernetesFacts> {
  const problems = [...(view?.problems ?? [])];
  if (facts.staleSince)
    problems.push(`The cluster data in use is ${ageOf(facts.staleSince)} old (${facts.staleSince}).`);
  if (hostProblem && facts.kubeProxy === undefined) problems.push(hostProblem);
  if (unread && facts.services === undefined) {
    const remedy = view === undefined ? " Give --kubeconfig, or run as a pod." : "";
    problems.push(`${unread.title} serves NodePorts where no rule shows them, so only the API can list them.${remedy}`);
  }
  const known = Object.values(facts).every((part) => part === undefined) ? undefined : facts;
  if (problems.length === 0) return view === undefined ? { status: "absent", facts: known } : { status: "ok", facts };
  const readNothing = view !== undefined && Object.values(view.facts).every((part) => part === undefined);
  return { status: readNothing ? "failed" : "partial", detail: problems.join(" "), facts: known };
}

/** Without credentials it loads no client, and gives only what the host shows. */
export function createKubernetesCollector(options: CollectOptions): Collector<KubernetesFacts, KubernetesInput> {
  const readHostProxy = createHostProxyReader(options.paths.procfs);
  let cluster: Cluster | undefined;
  let last: KubernetesFacts | undefined;
  let previous: KubernetesFacts | undefined;
  let closed = false;

  return {
    async read({ owners, bpf }) {
      if (cluster === undefined && hasCredentials(options)) {
        cluster = await (await import("./cluster.ts")).openCluster(options);
        if (closed) cluster.close();
      }
      const host = await readHostProxy(owners);
      const plane = detectDataPlane(options.paths, host.standalone || host.settings !== undefined, bpf);
      const maps = bpf && plane?.inMaps?.(bpf);
      const view = await cluster?.read(plane);
      const facts: KubernetesFacts = {
        ...view?.facts,
        kubeProxy: chooseSettings(view?.facts.kubeProxy, host.settings),
        dataPlane: plane?.name,
        ...(maps?.ignoresProtocol && { ignoresProtocol: true }),
      };
      // Cheap: an unchanged list is the very same array as in the previous scan.
      if (last === undefined || !isDeepStrictEqual(facts, previous)) last = facts;
      previous = facts;
      return readingOf(last, view, host.problem, maps ? undefined : plane);
    },
    close() {
      closed = true;
      cluster?.close();
    },
  };
}
