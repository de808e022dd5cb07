import { hostname } from "node:os";
import type { V1Node, V1Pod } from "@kubernetes/client-node";
import { checkCaFile } from "../../lib/http/trust.ts";
import type { CollectOptions } from "../collector.ts";
import { DATA_PLANES } from "../data-planes/index.ts";
import type { DataPlane } from "../data-planes/plane.ts";
import { createApi } from "./api.ts";
import { loadCredentials } from "./credentials.ts";
import type { ClusterNode, IngressObject, KubeProxySettings, KubernetesFacts } from "./facts.ts";
import { createMirror, type Mirror, type WatchedResource } from "./mirror.ts";
import { ingressOf, nodeOf, serviceOf } from "./objects.ts";
import { podOf, podSpecOf, proxyVersionOf } from "./pods.ts";
import { settingsFromConfigMap } from "./proxy-config.ts";
import { minorOf } from "./proxy-version.ts";

/** How long a scan waits for the API before it goes on without. */
const PATIENCE_MS = { agent: 10_000, singlePass: 45_000 };
const EKS_LABEL = /^(eks\.amazonaws\.com\/|k8s\.io\/cloud-provider-aws$)/;

export interface ClusterView {
  readonly facts: KubernetesFacts;
  readonly problems: readonly string[];
}

export interface Cluster {
  read(dataPlane?: DataPlane): Promise<ClusterView>;
  close(): void;
}

async function atMost(milliseconds: number, work: Promise<unknown>): Promise<void> {
  let timer: NodeJS.Timeout | undefined;
  const timeout = new Promise((resolve) => {
    timer = setTimeout(resolve, milliseconds);
  });
  await Promise.race([work, timeout]);
  clearTimeout(timer);
}

function planeFactsOf({ metadata }: V1Node): Partial<ClusterNode> {
  return Object.assign({}, ...DATA_PLANES.map((plane) => plane.ofNode?.(metadata?.annotations ?? {})));
}

/** The agent lists once and watches. A single pass lists each time that it is read. */
export async function openCluster(options: CollectOptions): Promise<Cluster> {
  if (options.caFile !== undefined) checkCaFile(options.caFile);
  const api = createApi(await loadCredentials(options.kubeconfig, options.caFile), options.caFile);
  // The kubelet registers the host's name in lower case.
  const nodeName = options.nodeName ?? hostname().toLowerCase();
  const selectorValue = nodeName.replace(/[\\,=]/g, "\\$&");
  const mirrorOf = <T>(source: WatchedResource<T>): Mirror<T> => createMirror(api, source);

  const readsContainers = !options.disabled.includes("containers");

  const services = mirrorOf({ resource: "services", path: "/api/v1/services", reduce: serviceOf });
  const nodes = mirrorOf({
    resource: "nodes",
    path: "/api/v1/nodes",
    fieldSelector: `metadata.name=${selectorValue}`,
    reduce: (object: V1Node) => ({
      node: { ...planeFactsOf(object), ...nodeOf(object) },
      version: minorOf(object.status?.nodeInfo?.kubeletVersion),
    }),
  });
  const pods = mirrorOf({
    resource: "pods",
    path: "/api/v1/pods",
    fieldSelector: `spec.nodeName=${selectorValue}`,
    reduce(object: V1Pod) {
      const [pod, spec] = [podOf(object), readsContainers ? podSpecOf(object) : undefined];
      return pod || spec ? { pod, spec, proxyVersion: pod && proxyVersionOf(object) } : undefined;
    },
  });
  const configMapNamed = (name: string): Mirror<KubeProxySettings> =>
    mirrorOf({
      resource: `configmaps (kube-system/${name})`,
      path: "/api/v1/namespaces/kube-system/configmaps",
      fieldSelector: `metadata.name=${name}`,
      reduce: settingsFromConfigMap,
    });
  const configMaps = configMapNamed("kube-proxy");
  let eksConfigMaps: Mirror<KubeProxySettings> | undefined;
  const always: readonly Mirror<unknown>[] = [services, nodes, pods, configMaps];
  let ingresses: Mirror<IngressObject> | undefined;
  let served: { readonly plane?: DataPlane | undefined; readonly objects?: Mirror<unknown> | undefined } = {};
  const inUse = (): readonly Mirror<unknown>[] =>
    [...always, ingresses, served.objects].filter((mirror) => mirror !== undefined);

  const following = new WeakSet<Mirror<unknown>>();
  async function update(mirrors: readonly Mirror<unknown>[]): Promise<void> {
    if (!options.continuous) {
      return atMost(PATIENCE_MS.singlePass, Promise.all(mirrors.map((mirror) => mirror.refresh())));
    }
    const fresh = mirrors.filter((mirror) => !following.has(mirror));
    for (const mirror of fresh) following.add(mirror);
    if (fresh.length > 0) await atMost(PATIENCE_MS.agent, Promise.all(fresh.map((mirror) => mirror.follow())));
  }

  async function updateIngresses(): Promise<void> {
    if (pods.state().items?.some(({ pod }) => pod?.ingressNginx)) {
      const path = "/apis/networking.k8s.io/v1/ingresses";
      ingresses ??= mirrorOf({ resource: "ingresses.networking.k8s.io", path, reduce: ingressOf });
      return update([ingresses]);
    }
    ingresses?.close();
    ingresses = undefined;
  }

  /** EKS keeps only a kubeconfig under the usual name. If this fails, the file in kube-proxy's pod says the same. */
  async function updateEksConfigMap(): Promise<void> {
    const labels = Object.keys(nodes.state().items?.[0]?.node.labels ?? {});
    if (configMaps.state().items?.length !== 0 || !labels.some((key) => EKS_LABEL.test(key))) return;
    eksConfigMaps ??= configMapNamed("kube-proxy-config");
    return update([eksConfigMaps]);
  }

  return {
    async read(plane) {
      if (plane !== served.plane) {
        served.objects?.close();
        served = { plane, objects: plane?.objects && mirrorOf(plane.objects(nodeName)) };
      }
      await update([...always, served.objects].filter((mirror) => mirror !== undefined));
      await Promise.all([updateIngresses(), updateEksConfigMap()]);
      const troubled = inUse()
        .map((mirror) => mirror.state())
        .filter(({ problem }) => problem !== undefined);
      const problems = new Set(troubled.flatMap(({ problem }) => problem ?? []));
      const ages = troubled.filter(({ items }) => items !== undefined).map(({ currentAt }) => currentAt);
      const isUnknownNode = nodes.state().items?.length === 0;
      if (isUnknownNode) problems.add(`The cluster has no Node ${JSON.stringify(nodeName)}: set --node-name.`);
      // Under a wrong name, an empty list would make every hostPort stale.
      const ownPods = isUnknownNode ? undefined : pods.state().items;
      const facts = {
        services: services.state().items,
        node: nodes.state().items?.[0]?.node,
        pods: ownPods?.flatMap(({ pod }) => pod ?? []),
        podSpecs: readsContainers ? ownPods?.flatMap(({ spec }) => spec ?? []) : undefined,
        ingresses: ingresses?.state().items,
        kubeProxy: configMaps.state().items?.[0] ?? eksConfigMaps?.state().items?.[0],
        proxyVersion:
          ownPods?.find(({ proxyVersion }) => proxyVersion)?.proxyVersion ?? nodes.state().items?.[0]?.version,
        ...plane?.factsOf?.(served.objects?.state().items, services.state().items),
        staleSince: ages.length > 0 ? new Date(Math.min(...ages)).toISOString().replace(/\.\d+/, "") : undefined,
      };
      return { facts, problems: [...problems] };
    },
    close() {
      for (const mirror of [...inUse(), eksConfigMaps]) mirror?.close();
    },
  };
}
