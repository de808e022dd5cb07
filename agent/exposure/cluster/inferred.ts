import type { KubernetesFacts, Pod, Service } from "../../../collectors/kubernetes/facts.ts";
import { compareAddresses, FAMILIES, type Family, familyOf } from "../../../lib/ip/address.ts";
import type { Protocol } from "../../../lib/ip/protocol.ts";
import { entryOf } from "../../../lib/memoize.ts";
import type { Owner, PortKind, Reach } from "../../report/model.ts";
import { exposureOf } from "../classify.ts";
import type { Ingress, Topology } from "../topology.ts";
import type { ExposedPort } from "../types.ts";
import { podOwner, serviceOwner } from "./directory.ts";

/** Where a port may answer. Thousands of ports share a few of these. */
type Extent = Pick<ExposedPort, "reach" | "indirect" | "exposure" | "wildcard" | "insight">;

function unknownAt({ device, zone }: Ingress, address: string, reason: string): Reach {
  return { address, interface: device, zone, verdict: "unknown", reason };
}

function extentOf(reach: readonly Reach[], indirect: readonly Reach[], wildcardFamilies: readonly Family[]): Extent {
  const insight = { wildcardFamilies, ownerUnknown: false, targets: [], pastFirewall: [], takenOver: [] };
  return { reach, indirect, exposure: exposureOf(reach), wildcard: wildcardFamilies.length > 0, insight };
}

function inferred(kind: PortKind, protocol: Protocol, port: number, owner: Owner, extent: Extent): ExposedPort {
  return { protocol, port, kind, evidence: "inferred", binds: [], owner, ...extent };
}

/** Every port that the API says this node should forward, with the verdict `unknown` on each address. */
export function inferPorts(
  { services = [], pods = [] }: KubernetesFacts,
  { ingresses }: Topology,
  reason: string,
): ExposedPort[] {
  const everywhere = ingresses
    .flatMap((ingress) =>
      ingress.direct.filter(({ isShared }) => !isShared).map(({ address }) => unknownAt(ingress, address, reason)),
    )
    .sort((a, b) => compareAddresses(a.address, b.address));
  const detours = ingresses.flatMap((ingress) =>
    ingress.indirect.map(({ address, zone, device }) => ({
      ...unknownAt(ingress, address, reason),
      ...(zone === "container" && { routedTo: device }),
    })),
  );
  const wildcards = new Map<string, Extent>();

  function inFamiliesOf(addresses: readonly string[]): Extent {
    const families = FAMILIES.filter(
      (family) => addresses.length === 0 || addresses.some((a) => familyOf(a) === family),
    );
    const isOfFamily = ({ address }: Reach): boolean => families.includes(familyOf(address));
    const make = (): Extent => extentOf(everywhere.filter(isOfFamily), detours.filter(isOfFamily), families);
    return entryOf(wildcards, families.join(), make);
  }

  function on(addresses: readonly string[]): Extent {
    const reach = addresses.flatMap((address): Reach[] => {
      const local = everywhere.filter((entry) => entry.address === address);
      if (local.length > 0) return local;
      return ingresses
        .filter(({ zone, family }) => zone === "external" && family === familyOf(address))
        .sort((a, b) => (a.device < b.device ? -1 : 1))
        .map((ingress) => ({ ...unknownAt(ingress, address, reason), local: false }));
    });
    return extentOf(
      reach,
      detours.filter(({ address }) => addresses.includes(address)),
      [],
    );
  }

  function portsOfService(service: Service): ExposedPort[] {
    const owner = serviceOwner(service);
    const { clusterAddresses, externalAddresses } = service;
    return service.ports.flatMap(({ protocol, port, nodePort }) => [
      ...(nodePort ? [inferred("nodeport", protocol, nodePort, owner, inFamiliesOf(clusterAddresses))] : []),
      ...(externalAddresses.length > 0 ? [inferred("service", protocol, port, owner, on(externalAddresses))] : []),
    ]);
  }

  /** A pod may ask for one port on several addresses. */
  function portsOfPod(pod: Pod): ExposedPort[] {
    return pod.hostPorts.flatMap((hostPort) => {
      const { protocol, port } = hostPort;
      const alike = pod.hostPorts.filter((other) => other.protocol === protocol && other.port === port);
      if (alike[0] !== hostPort) return [];
      const named = alike.flatMap(({ address }) => address ?? []);
      const extent = named.length < alike.length ? inFamiliesOf(pod.addresses) : on(named);
      return inferred("hostport", protocol, port, podOwner(pod), extent);
    });
  }

  return [...services.flatMap(portsOfService), ...pods.flatMap(portsOfPod)];
}
