// API objects, cut down to the fields that Facts lists. Nothing else of them is kept.
import type { V1Ingress, V1Node, V1Service } from "@kubernetes/client-node";
import { formatAddress, parseAddress } from "../../lib/ip/address.ts";
import { parseCidr } from "../../lib/ip/cidr.ts";
import { PROTOCOLS, type Protocol } from "../../lib/ip/protocol.ts";
import type { ClusterNode, IngressObject, Service } from "./facts.ts";
import { isTrue } from "./flags.ts";

export const SCOPE_ANNOTATION = "portscope/scope";

/** Canonical and without repeats. Whatever is no address, such as a headless Service's `None`, is left out. */
export function addressesOf(texts: readonly (string | undefined)[]): string[] {
  return [...new Set(texts.flatMap((text) => parseAddress(text ?? "") ?? []).map(formatAddress))];
}

export function protocolOf(text: string | undefined): Protocol {
  return PROTOCOLS.find((protocol) => protocol === text?.toLowerCase()) ?? "tcp";
}

export function serviceOf({ metadata, spec, status }: V1Service): Service | undefined {
  const clusterAddresses = addressesOf(spec?.clusterIPs ?? [spec?.clusterIP]);
  if (clusterAddresses.length === 0) return undefined;
  // A load balancer in `Proxy` mode connects to the NodePort; no packet for its own address reaches a node.
  const balancers = (status?.loadBalancer?.ingress ?? []).filter(({ ipMode }) => ipMode !== "Proxy");
  return {
    namespace: metadata?.namespace ?? "",
    name: metadata?.name ?? "",
    clusterAddresses,
    externalAddresses: addressesOf([...(spec?.externalIPs ?? []), ...balancers.map(({ ip }) => ip)]),
    ports: (spec?.ports ?? []).map(({ name, protocol, port, nodePort }) => ({
      name,
      protocol: protocolOf(protocol),
      port,
      nodePort: nodePort || undefined,
    })),
    ...(spec?.externalTrafficPolicy === "Local" && { localOnly: true }),
    healthCheckNodePort: spec?.healthCheckNodePort || undefined,
    scopeAnnotation: metadata?.annotations?.[SCOPE_ANNOTATION],
  };
}

export function nodeOf({ metadata, spec, status }: V1Node): ClusterNode {
  const internal = (status?.addresses ?? []).filter(({ type }) => type === "InternalIP");
  const external = (status?.addresses ?? []).filter(({ type }) => type === "ExternalIP");
  return {
    labels: metadata?.labels ?? {},
    internalAddresses: addressesOf(internal.map(({ address }) => address)),
    ...(external.length > 0 && { externalAddresses: addressesOf(external.map(({ address }) => address)) }),
    podCidrs: (spec?.podCIDRs ?? [spec?.podCIDR ?? ""]).filter((cidr) => parseCidr(cidr) !== undefined),
  };
}

export function ingressOf({ metadata, spec }: V1Ingress): IngressObject {
  const rules = spec?.rules ?? [];
  const backends = [spec?.defaultBackend, ...rules.flatMap(({ http }) => http?.paths.map(({ backend }) => backend))];
  return {
    namespace: metadata?.namespace ?? "",
    name: metadata?.name ?? "",
    className: spec?.ingressClassName ?? metadata?.annotations?.["kubernetes.io/ingress.class"],
    sslPassthrough: isTrue(metadata?.annotations?.["nginx.ingress.kubernetes.io/ssl-passthrough"]),
    rules: rules.map(({ host, http }) => ({
      host: host || undefined,
      paths: (http?.paths ?? []).map(({ path }) => path || "/"),
    })),
    backends: backends
      .flatMap((backend) => backend?.service ?? [])
      .map(({ name, port }) => ({ service: name, port: port?.number ?? port?.name ?? "" })),
  };
}
