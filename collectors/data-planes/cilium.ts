import type { V1ConfigMap } from "@kubernetes/client-node";
import { parseCidr } from "../../lib/ip/cidr.ts";
import { createCiliumReader } from "../bpf/cilium/reader.ts";
import type { CiliumConfig } from "../kubernetes/facts.ts";
import type { DataPlane } from "./plane.ts";

/** The Helm chart joins a list with spaces, and the agent also takes commas. */
function listIn(text: string | undefined): string[] {
  return text?.split(/[\s,]+/).filter(Boolean) ?? [];
}

/** The two settings in Cilium's ConfigMap that say where NodePorts are served. */
export function ciliumConfigOf({ data }: V1ConfigMap): CiliumConfig {
  return {
    nodePortAddresses: listIn(data?.["nodeport-addresses"]).filter((term) => term.includes("/") && parseCidr(term)),
    devices: listIn(data?.devices),
  };
}

export const cilium: DataPlane<CiliumConfig> = {
  name: "cilium",
  title: "Cilium",
  program: "cilium-agent",
  // Cilium keeps its map of Services even where it leaves NodePorts to kube-proxy.
  seemsToServe: (hasInterface, hasMap, kubeProxyRuns) =>
    (hasMap(/^cilium_lb[46]_services/) || hasInterface("cilium_host")) &&
    (!kubeProxyRuns || hasMap(/^cilium_nodeport_neigh/)),
  openMaps: createCiliumReader,
  inMaps({ cilium: maps }) {
    if (maps === undefined || maps.unrecognised !== undefined) return undefined;
    const ignoresProtocol = maps.frontEnds.some(({ protocol, port }) => protocol === undefined && port !== 0);
    return { serves: maps.devices.some(({ families }) => families.length > 0), ignoresProtocol };
  },
  objects: () => ({
    resource: "configmaps (kube-system/cilium-config)",
    path: "/api/v1/namespaces/kube-system/configmaps",
    fieldSelector: "metadata.name=cilium-config",
    reduce: ciliumConfigOf,
  }),
  factsOf: (configs) => ({ ciliumConfig: configs?.[0] }),
};
