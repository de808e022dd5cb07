// OVN-Kubernetes. The node's uplink is a port of a gateway bridge, whose flows see a packet before netfilter does.
import type { Facts } from "../../../collectors/facts.ts";
import type { Service } from "../../../collectors/kubernetes/facts.ts";
import { MANAGEMENT_PORT } from "../../../collectors/openflow/collector.ts";
import { uplinksOf } from "../../../collectors/openflow/listings.ts";
import { addressSet } from "../../../lib/ip/cidr.ts";
import type { DeclaredNodePort, Plane } from "../plane.ts";
import { familiesOf } from "./balancers.ts";
import { claimsOf } from "./claims.ts";
import { gatewayOf, OVN, type OvnForward } from "./gateway.ts";

function nodePortsOf(service: Service): DeclaredNodePort[] {
  const owner = { namespace: service.namespace, service: service.name };
  return service.ports.flatMap(({ protocol, nodePort: port }) =>
    port === undefined ? [] : familiesOf(service).map((family) => ({ family, protocol, port, owner })),
  );
}

export function ovnPlane(facts: Facts): Plane | undefined {
  const { network } = facts;
  if (!network?.interfaces.some(({ name }) => name === MANAGEMENT_PORT)) return undefined;
  const { openflow, kubernetes: cluster = {} } = facts;
  const { services = [], node } = cluster;
  const claims = claimsOf(services);
  // Without the flows, ports are inferred. Each then takes the place of the forward that ovnkube's rules make for it.
  if (openflow === undefined) return { stages: { size: 0 }, claimRule: claims.ofRule };

  const bridges = new Map(
    openflow.bridges.map((bridge) => [bridge.name, { bridge, ...gatewayOf(bridge, network, cluster, claims) }]),
  );
  const [first] = bridges.values();
  const nodePorts = services.flatMap(nodePortsOf);
  return {
    serves: "ovn",
    stages: {
      portsOf(device) {
        const bridge = bridges.get(device)?.bridge;
        return bridge && uplinksOf(bridge).map(({ name }) => name);
      },
      switching: (device) => bridges.get(device)?.fromUplink,
      egress: (device) => (device === MANAGEMENT_PORT ? first?.byManagementPort : bridges.get(device)?.fromNode),
      size: openflow.bridges.reduce((sum, { flows }) => sum + flows.length, services.length),
    },
    claimForward: (forward) => (forward.plane === OVN ? (forward as OvnForward).claim : undefined),
    claimRule: claims.ofRule,
    nodePorts,
    scope(_family, own) {
      const addresses = own.filter(({ address, zone }) => node?.ovnAddresses?.includes(address) ?? zone === "external");
      return addresses.length === 0 ? undefined : { isWildcard: true, addresses };
    },
    clusterAddresses: addressSet(services.flatMap(({ clusterAddresses }) => clusterAddresses)),
  };
}
