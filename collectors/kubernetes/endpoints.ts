// What OVN-Kubernetes' load balancers are made from, cut down so that most changes in a cluster change nothing here.
import type { V1EndpointSlice } from "@kubernetes/client-node";
import type { Endpoints, Service } from "./facts.ts";
import { addressesOf, protocolOf } from "./objects.ts";

const FAMILIES: Readonly<Record<string, 4 | 6>> = { IPv4: 4, IPv6: 6 };

/** Undefined for a slice in which nothing serves. Of other nodes' endpoints it keeps only that there are some. */
export function endpointsOf(slice: V1EndpointSlice, nodeName: string): Endpoints | undefined {
  const family = FAMILIES[slice.addressType];
  const service = slice.metadata?.labels?.["kubernetes.io/service-name"];
  if (family === undefined || service === undefined) return undefined;
  const backends = new Map<string, Endpoints["backends"][number]>();
  for (const { addresses, conditions, nodeName: node } of slice.endpoints ?? []) {
    const ready = conditions?.ready ?? true;
    if (!ready && !(conditions?.serving && conditions.terminating)) continue;
    const local = node === nodeName;
    // One that names no node may still be an address of this one.
    const [address] = local || !node ? addressesOf(addresses) : [];
    backends.set(`${address} ${ready} ${local}`, { address, ready, local });
  }
  if (backends.size === 0) return undefined;
  return {
    namespace: slice.metadata?.namespace ?? "",
    service,
    family,
    ports: (slice.ports ?? []).flatMap(({ name, protocol, port }) =>
      port ? { name: name || undefined, protocol: protocolOf(protocol), port } : [],
    ),
    backends: [...backends].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, backend]) => backend),
  };
}

export function isExposed({ externalAddresses, ports }: Service): boolean {
  return externalAddresses.length > 0 || ports.some(({ nodePort }) => nodePort !== undefined);
}

export function ofExposedServices(
  endpoints: readonly Endpoints[] | undefined,
  services: readonly Service[] | undefined,
): Endpoints[] | undefined {
  if (endpoints === undefined || services === undefined) return undefined;
  const exposed = new Set(services.filter(isExposed).map(({ namespace, name }) => `${namespace}/${name}`));
  return endpoints.filter(({ namespace, service }) => exposed.has(`${namespace}/${service}`));
}
