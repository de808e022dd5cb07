import type { Facts } from "../../../collectors/facts.ts";
import { FAMILIES, type Family, familyOf } from "../../../collectors/ip/address.ts";
import { includesAddress } from "../../../collectors/ip/cidr.ts";
import type { Protocol } from "../../../collectors/ip/protocol.ts";
import { LINK_LOCAL } from "../../../collectors/ip/well-known.ts";
import { DATA_PLANE_NAMES } from "../../../collectors/kubernetes/data-plane.ts";
import type { Pod, Service } from "../../../collectors/kubernetes/facts.ts";
import type { Owner, PortKind, Reach } from "../../model.ts";
import type { ExposedPort } from "../exposed.ts";
import { exposureOf } from "../exposure.ts";
import { podOwner, serviceOwner } from "./directory.ts";

/** These hold Services' addresses, not the node's. */
const SERVICE_INTERFACES = ["kube-ipvs0", "kube-dummy-if"];

/** Where a port may answer. Thousands of ports share a few of these. */
type Extent = Pick<ExposedPort, "reach" | "exposure" | "wildcard" | "insight">;

/** Why the kernel's rules do not tell where Services answer, if they do not. */
export function blindness({ kubernetes, collectors }: Facts): string | undefined {
  if (kubernetes?.dataPlane) return `${DATA_PLANE_NAMES[kubernetes.dataPlane]} forwards where no rule shows it`;
  const unread = collectors.find(
    ({ name, status }) => (name === "netfilter" || name === "network") && status !== "ok" && status !== "absent",
  );
  if (unread !== undefined) return `the ${unread.name} collector is ${unread.status}`;
  const ipvs = collectors.find(({ name }) => name === "ipvs")?.status;
  const needsIpvs = kubernetes?.kubeProxy?.mode === "ipvs" && (ipvs === "disabled" || ipvs === "failed");
  return needsIpvs ? `the ipvs collector is ${ipvs}` : undefined;
}

/** With no list of interfaces, the wildcards stand for whatever addresses the node has. */
function nodeReach({ network }: Facts, reason: string): Reach[] {
  const unknown = { verdict: "unknown", reason } as const;
  if (network === undefined) {
    return ["0.0.0.0", "::"].map((address) => ({ address, interface: "any", zone: "external", ...unknown }));
  }
  return network.interfaces
    .filter(({ name, up }) => up && !SERVICE_INTERFACES.includes(name))
    .flatMap(({ name, zone, addresses }) =>
      addresses.map(({ address }) => ({ address, interface: name, zone, ...unknown })),
    )
    .filter(({ address }) => familyOf(address) === 4 || !includesAddress(LINK_LOCAL, address));
}

function extentOf(reach: readonly Reach[], wildcardFamilies: readonly Family[]): Extent {
  const insight = { wildcardFamilies, ownerUnknown: false, targets: [], pastFirewall: [], takenOver: [] };
  return { reach, exposure: exposureOf(reach), wildcard: wildcardFamilies.length > 0, insight };
}

function inferred(kind: PortKind, protocol: Protocol, port: number, owner: Owner, extent: Extent): ExposedPort {
  return { protocol, port, kind, evidence: "inferred", binds: [], owner, indirect: [], ...extent };
}

/** Every port that the API says this node should forward, with the verdict `unknown` on each address. */
export function inferPorts(facts: Facts, reason: string): ExposedPort[] {
  const everywhere = nodeReach(facts, reason);
  const external = [...new Set(everywhere.filter(({ zone }) => zone === "external").map((entry) => entry.interface))];
  const wildcards = new Map<string, Extent>();

  function inFamiliesOf(addresses: readonly string[]): Extent {
    const families = FAMILIES.filter(
      (family) => addresses.length === 0 || addresses.some((a) => familyOf(a) === family),
    );
    const known = wildcards.get(families.join());
    if (known !== undefined) return known;
    const reach = everywhere.filter(({ address }) => families.includes(familyOf(address)));
    const extent = extentOf(reach, families);
    wildcards.set(families.join(), extent);
    return extent;
  }

  function on(addresses: readonly string[]): Extent {
    const reach = addresses.flatMap((address): Reach[] => {
      const local = everywhere.filter((entry) => entry.address === address);
      if (local.length > 0) return local;
      return external.map((name) => ({
        address,
        interface: name,
        zone: "external",
        verdict: "unknown",
        reason,
        local: false,
      }));
    });
    return extentOf(reach, []);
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

  const { services = [], pods = [] } = facts.kubernetes ?? {};
  return [...services.flatMap(portsOfService), ...pods.flatMap(portsOfPod)];
}
