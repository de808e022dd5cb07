import { DATA_PLANES } from "../../../collectors/data-planes/index.ts";
import type { KubernetesFacts, Pod, Service } from "../../../collectors/kubernetes/facts.ts";
import { PROTOCOLS, type Protocol } from "../../../lib/ip/protocol.ts";
import type { Owner } from "../../report/model.ts";
import type { ExposedPort } from "../types.ts";

/** Services by the ports that they open on a node. */
export interface ServiceDirectory {
  byNodePort(protocol: Protocol, port: number): Service | undefined;
  byExternalAddress(protocol: Protocol, port: number, address: string): Service | undefined;
  byHealthCheckPort(port: number): Service | undefined;
}

/** The Services and pods, with the ports that the data plane really opens for them. */
export function asServed({
  services,
  pods,
  ignoresProtocol,
}: KubernetesFacts): Pick<KubernetesFacts, "services" | "pods"> {
  if (!ignoresProtocol) return { services, pods };
  const inEvery = <T>(ports: readonly T[]): T[] =>
    ports.flatMap((port) => PROTOCOLS.map((protocol) => ({ ...port, protocol })));
  return {
    services: services?.map((service) => ({ ...service, ports: inEvery(service.ports) })),
    pods: pods?.map((pod) => ({ ...pod, hostPorts: inEvery(pod.hostPorts) })),
  };
}

export function directoryOf(services: readonly Service[]): ServiceDirectory {
  const byKey = new Map<string, Service>();
  for (const service of services) {
    if (service.healthCheckNodePort !== undefined) byKey.set(`health/${service.healthCheckNodePort}`, service);
    for (const { protocol, port, nodePort } of service.ports) {
      if (nodePort !== undefined) byKey.set(`${protocol}/${nodePort}`, service);
      for (const address of service.externalAddresses) byKey.set(`${protocol}/${port}/${address}`, service);
    }
  }
  return {
    byNodePort: (protocol, port) => byKey.get(`${protocol}/${port}`),
    byExternalAddress: (protocol, port, address) => byKey.get(`${protocol}/${port}/${address}`),
    byHealthCheckPort: (port) => byKey.get(`health/${port}`),
  };
}

/** A pod that asks for the port is not its owner while the rule still leads to a predecessor's address. */
export function podBehind({ protocol, port, insight }: ExposedPort, pods: readonly Pod[]): Pod | undefined {
  const asking = pods.filter(({ hostPorts }) =>
    hostPorts.some((own) => own.protocol === protocol && own.port === port),
  );
  return (
    asking.find(({ addresses }) => insight.targets.some(({ address }) => addresses.includes(address))) ??
    asking.find(({ addresses }) => addresses.length === 0 || insight.targets.length === 0)
  );
}

export function serviceOwner({ namespace, name }: Service): Owner {
  return { namespace, service: name };
}

export function podOwner({ namespace, name, workload }: Pod): Owner {
  return { pod: name, namespace, workload };
}

const PROGRAMS = /^(kube-proxy|kube-router|k3s(-server|-agent)?)$/;

export function isServiceProxy({ process, exe }: Owner): boolean {
  const names = [process, exe].map((path) => path?.split("/").at(-1) ?? "");
  return names.some((name) => PROGRAMS.test(name) || DATA_PLANES.some(({ program }) => program === name));
}
