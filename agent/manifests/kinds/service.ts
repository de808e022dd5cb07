import { commaList } from "../../../collectors/kubernetes/flags.ts";
import { addressesOf, protocolOf, SCOPE_ANNOTATION } from "../../../collectors/kubernetes/objects.ts";
import { FAMILIES, type Family } from "../../../lib/ip/address.ts";
import { parseCidr } from "../../../lib/ip/cidr.ts";
import type { ManifestObject, Manifests, PlannedOpening } from "../model.ts";
import { type ServiceManifest, serviceSchema } from "../schemas.ts";
import { namesOf } from "./names.ts";

/** How MetalLB, Cilium and kube-vip are asked for an address. */
const ADDRESS_ANNOTATIONS = [
  "metallb.io/loadBalancerIPs",
  "metallb.universe.tf/loadBalancerIPs",
  "lbipam.cilium.io/ips",
  "io.cilium/lb-ipam-ips",
  "kube-vip.io/loadbalancerIPs",
];
const RANGES_ANNOTATION = "service.beta.kubernetes.io/load-balancer-source-ranges";

function familiesOf({ ipFamilyPolicy, ipFamilies = [] }: ServiceManifest["spec"]): readonly Family[] | undefined {
  if (ipFamilyPolicy?.endsWith("DualStack")) return FAMILIES;
  return ipFamilies.length === 0 ? undefined : ipFamilies.map((family) => (family === "IPv4" ? 4 : 6));
}

/** Undefined while it has none. Empty if the balancer connects to the NodePort, as one with a host name does. */
function balancerAddresses({ metadata, spec, status }: ServiceManifest): string[] | undefined {
  const given = status?.loadBalancer?.ingress ?? [];
  if (given.length > 0) return addressesOf(given.filter(({ ipMode }) => ipMode !== "Proxy").map(({ ip }) => ip));
  const annotated = ADDRESS_ANNOTATIONS.flatMap((key) => commaList(metadata.annotations?.[key] ?? ""));
  const asked = addressesOf([spec.loadBalancerIP, ...annotated]);
  return asked.length > 0 ? asked : undefined;
}

function sourceRanges({ metadata, spec }: ServiceManifest): string[] {
  if (spec.loadBalancerSourceRanges?.length) return spec.loadBalancerSourceRanges;
  return commaList(metadata.annotations?.[RANGES_ANNOTATION] ?? "").filter((range) => parseCidr(range) !== undefined);
}

export function readService(source: ManifestObject, into: Manifests): void {
  const manifest = source.read(serviceSchema);
  const { metadata, spec } = manifest;
  // kube-proxy ignores a Service that has no cluster IP.
  if (spec.type === "ExternalName" || (spec.clusterIP === "None" && (spec.type ?? "ClusterIP") === "ClusterIP")) return;
  const { namespace, name } = namesOf(metadata, source);
  const isLoadBalancer = spec.type === "LoadBalancer";
  const picksNumbers = spec.type === "NodePort" || (isLoadBalancer && spec.allocateLoadBalancerNodePorts !== false);
  const external = addressesOf(spec.externalIPs ?? []);
  const balancers = isLoadBalancer ? balancerAddresses(manifest) : [];
  const ports = (spec.ports ?? []).map((one) => ({ ...one, protocol: protocolOf(one.protocol) }));
  const owner = { namespace, service: name };

  for (const [index, { protocol, port, nodePort, targetPort = port }] of ports.entries()) {
    const open = (
      kind: PlannedOpening["kind"],
      key: string,
      details: Omit<PlannedOpening, "kind" | "protocol" | "owner" | "place">,
    ): void => {
      into.openings.push({
        kind,
        protocol,
        targetPort: typeof targetPort === "number" ? targetPort : port,
        families: familiesOf(spec),
        owner,
        place: source.placeOf(["spec", "ports", index, key]),
        ...details,
      });
    };
    // A number on a Service of another type is refused by the API server, and still says what was meant.
    if (nodePort || picksNumbers) open("nodeport", "nodePort", { port: nodePort || undefined, isLoadBalancer });
    if (external.length > 0) open("service", "port", { port, addresses: external });
    if (balancers?.length !== 0) {
      open("service", "port", { port, addresses: balancers, sources: sourceRanges(manifest), isLoadBalancer });
    }
  }
  into.services.push({
    namespace,
    name,
    clusterAddresses: [],
    externalAddresses: [...external, ...(balancers ?? [])],
    ports: ports.map(({ name, protocol, port, nodePort }) => ({
      name,
      protocol,
      port,
      nodePort: nodePort || undefined,
    })),
    healthCheckNodePort: spec.healthCheckNodePort || undefined,
    scopeAnnotation: metadata.annotations?.[SCOPE_ANNOTATION],
  });
}
