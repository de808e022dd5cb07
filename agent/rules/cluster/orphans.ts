import type { KubernetesFacts } from "../../../collectors/kubernetes/facts.ts";
import {
  asServed,
  directoryOf,
  podBehind,
  podOwner,
  type ServiceDirectory,
  serviceOwner,
} from "../../exposure/cluster/directory.ts";
import type { ExposedNode, ExposedPort } from "../../exposure/types.ts";

function isOrphan(port: ExposedPort, services: ServiceDirectory | undefined, pods: KubernetesFacts["pods"]): boolean {
  if (port.evidence !== "observed") return false;
  if (port.kind === "hostport") return pods !== undefined && podBehind(port, pods) === undefined;
  if (port.kind !== "nodeport" || services === undefined) return false;
  const service = services.byNodePort(port.protocol, port.port);
  // Another Service may have been given the number since.
  return service === undefined || service.name !== port.owner.service || service.namespace !== port.owner.namespace;
}

/** NodePort and hostPort rules that no Service or pod accounts for, however briefly. */
export function orphanedForwards<T extends ExposedPort>(ports: readonly T[], cluster: KubernetesFacts = {}): T[] {
  const served = asServed(cluster);
  const services = served.services && directoryOf(served.services);
  return ports.filter((port) => isOrphan(port, services, served.pods));
}

type Forward = Pick<ExposedPort, "kind" | "protocol" | "port" | "owner">;

/** The NodePorts and running pods' hostPorts that the API has and the node lacks, however briefly. */
export function missingForwards(
  { ports, reachability, coverage }: Pick<ExposedNode, "ports" | "reachability" | "coverage">,
  { services = [], pods = [] }: KubernetesFacts = {},
): Forward[] {
  if (coverage.blindness !== undefined || coverage.gaps.length > 0) return [];
  const asked: Forward[] = [
    ...services.flatMap((service) =>
      service.ports.flatMap(({ protocol, nodePort: port }): Forward | [] =>
        port === undefined ? [] : { kind: "nodeport", protocol, port, owner: serviceOwner(service) },
      ),
    ),
    ...pods.flatMap((pod) =>
      (pod.addresses.length === 0 ? [] : pod.hostPorts).map(
        ({ protocol, port }): Forward => ({ kind: "hostport", protocol, port, owner: podOwner(pod) }),
      ),
    ),
  ];
  if (asked.length === 0) return [];
  const present = new Set([
    ...ports.flatMap(({ kind, protocol, port }) => (kind === "socket" ? [] : `${protocol}/${port}`)),
    ...reachability.nodePorts.map(({ protocol, port }) => `${protocol}/${port}`),
  ]);
  const ranges = ports.filter(({ portEnd }) => portEnd !== undefined);
  return asked.filter(
    ({ protocol, port }) =>
      !present.has(`${protocol}/${port}`) &&
      !ranges.some((range) => range.protocol === protocol && range.port <= port && port <= (range.portEnd ?? 0)),
  );
}

export function forwardKey({ kind, protocol, port }: Forward): string {
  return `${kind}/${protocol}/${port}`;
}
