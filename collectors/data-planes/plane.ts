// How the collectors know a data plane that can serve Services in place of kube-proxy, and what they read for it.
import type { Attachment } from "../bpf/attachments.ts";
import type { BpfFacts } from "../bpf/facts.ts";
import type { Bpf } from "../bpf/syscall.ts";
import type { ClusterNode, KubernetesFacts, Service } from "../kubernetes/facts.ts";
import type { WatchedResource } from "../kubernetes/mirror.ts";
import type { NetworkFacts } from "../network/facts.ts";
import type { HostFiles } from "../node/host-files.ts";

/** The result is undefined on a node without the plane. `bpf` is undefined where the kernel refuses it. */
export type MapReader = (
  network: NetworkFacts,
  attachments: readonly Attachment[],
  bpf: Bpf | undefined,
) => { readonly programs: readonly Attachment[]; readonly facts?: object; readonly problem?: string } | undefined;

export interface DataPlane<Item = unknown> {
  /** As facts and reports have it. */
  readonly name: string;
  readonly title: string;
  /** The process of its agent. */
  readonly program: string;
  /** That process binds a Service's ports, only to reserve their numbers. */
  readonly reservesPorts?: true;
  /** Where it sends a packet can be told only from the Services in the API. */
  readonly needsApi?: true;
  /** Whether it serves, going by what shows without its maps. */
  seemsToServe(
    hasInterface: (name: string) => boolean,
    hasMap: (name: RegExp) => boolean,
    kubeProxyRuns: boolean,
  ): boolean;
  /** The reader gives its own programs, the facts to keep as `bpf[name]`, and what it could not read, with the remedy. */
  openMaps?(files: HostFiles): MapReader;
  /** Undefined where its maps were not read, or not understood. */
  inMaps?(bpf: BpfFacts): { readonly serves: boolean; readonly ignoresProtocol?: boolean } | undefined;
  /** API objects that are read only while it serves, and the facts that they give. */
  objects?(nodeName: string): WatchedResource<Item>;
  factsOf?(objects: Item[] | undefined, services: Service[] | undefined): KubernetesFacts;
  /** The policy for which it wrote a netfilter chain, from the text of the chain's first rule. */
  policyOfChain?(firstRule: string): string | undefined;
  /** What it has written on the Node. */
  ofNode?(annotations: Readonly<Record<string, string>>): Partial<ClusterNode>;
}
