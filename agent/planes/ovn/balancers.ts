// OVN's load balancers, worked out from the Services and endpoints that ovnkube makes them from.
import { isExposed } from "../../../collectors/kubernetes/endpoints.ts";
import type { Endpoints, KubernetesFacts, Service } from "../../../collectors/kubernetes/facts.ts";
import { groupBy } from "../../../lib/group.ts";
import { FAMILIES, type Family, familyOf, parseAddress } from "../../../lib/ip/address.ts";
import { addressSet } from "../../../lib/ip/cidr.ts";
import { PROTOCOL_NUMBERS } from "../../../lib/ip/protocol.ts";
import { NOTHING, only, type Ranges } from "../../../lib/ip/ranges.ts";
import { ANY_ADDRESS } from "../../../lib/ip/well-known.ts";
import { field } from "../../../lib/ruleset/build.ts";
import type { Element, Lookup } from "../../../lib/ruleset/model.ts";
import type { Claim } from "../plane.ts";

export interface OvnBackend {
  /** Undefined on another node. */
  readonly address: bigint | undefined;
  readonly port: bigint;
}

export interface Balancer {
  readonly claim: Claim;
  /** For `explain`: "the Service default/web". */
  readonly name: string;
  readonly localOnly: boolean;
  readonly backends: readonly OvnBackend[];
  /** What was not read, and so leaves its verdict open. */
  readonly doubt: string | undefined;
}

export interface Balancers {
  /** The gateway router's, for what comes from the uplink: NodePorts, and external and load balancer addresses. */
  readonly external: Lookup<Balancer>;
  /** For what the node's own rules have translated: to a ClusterIP, or to the address that stands for policy Local. */
  readonly internal: Lookup<Balancer>;
}

type ServicePort = Service["ports"][number];

const KEYS = [field("protocol"), field("destinationPort"), field("destination")];

export function familiesOf({ clusterAddresses }: Service): Family[] {
  return FAMILIES.filter((family) => clusterAddresses.some((address) => familyOf(address) === family));
}

/** Terminating endpoints serve only while none is ready. */
function backendsOf(slices: readonly Endpoints[], { name, protocol }: ServicePort, localOnly: boolean): OvnBackend[] {
  const serving = slices.flatMap(({ ports, backends }) => {
    const port = ports.find((other) => other.name === (name || undefined) && other.protocol === protocol)?.port;
    return port === undefined
      ? []
      : backends.filter(({ local }) => local || !localOnly).map((one) => ({ ...one, port }));
  });
  const ready = serving.filter((backend) => backend.ready);
  const distinct = new Map((ready.length > 0 ? ready : serving).map((one) => [`${one.address} ${one.port}`, one]));
  return [...distinct.values()].map(({ address = "", port }) => ({
    address: parseAddress(address)?.value,
    port: BigInt(port),
  }));
}

/** `localAddress` is where the node's rules send the NodePorts of Services with policy Local. */
export function balancersOf(
  { services = [], endpoints, node }: KubernetesFacts,
  family: Family,
  localAddress: bigint | undefined,
): Balancers {
  const slicesOf = groupBy(
    (endpoints ?? []).filter((slice) => slice.family === family),
    ({ namespace, service }) => `${namespace}/${service}`,
  );
  const hostAddresses = node?.ovnAddresses && addressSet(node.ovnAddresses)[family];
  const unread = endpoints === undefined ? "the Service's endpoints, which were not read" : undefined;
  const unplaced = hostAddresses ? undefined : "the Node's annotation k8s.ovn.org/host-cidrs, which was not read";
  const external: Element<Balancer>[] = [];
  const internal: Element<Balancer>[] = [];

  for (const service of services.filter((one) => isExposed(one) && familiesOf(one).includes(family))) {
    const path = `${service.namespace}/${service.name}`;
    const owner = { namespace: service.namespace, service: service.name };
    for (const servicePort of service.ports) {
      const { protocol, port, nodePort } = servicePort;
      const element = (
        kind: Claim["kind"],
        on: number,
        at: Ranges,
        localOnly: boolean,
        doubt = unread,
      ): Element<Balancer> => ({
        keys: [only(BigInt(PROTOCOL_NUMBERS[protocol])), only(BigInt(on)), at],
        value: {
          claim: { kind, owner },
          name: `the Service ${path}`,
          localOnly,
          backends: backendsOf(slicesOf.get(path) ?? [], servicePort, localOnly),
          doubt,
        },
        text: () => path,
      });
      const localOnly = service.localOnly === true;
      const externalAddresses = addressSet(service.externalAddresses)[family];
      if (externalAddresses.length > 0) external.push(element("service", port, externalAddresses, localOnly));
      internal.push(element("service", port, addressSet(service.clusterAddresses)[family], false));
      if (nodePort === undefined) continue;
      external.push(element("nodeport", nodePort, hostAddresses ?? ANY_ADDRESS[family], localOnly, unread ?? unplaced));
      internal.push(element("nodeport", nodePort, localAddress === undefined ? NOTHING : only(localAddress), true));
    }
  }
  return { external: { keys: KEYS, elements: external }, internal: { keys: KEYS, elements: internal } };
}
