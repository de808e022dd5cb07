import type { Service } from "../../../collectors/kubernetes/facts.ts";
import { groupBy } from "../../../lib/group.ts";
import { listed } from "../../../lib/text.ts";
import { directoryOf } from "../../exposure/cluster/directory.ts";
import type { Step } from "../../report/steps.ts";
import { serviceCautions } from "../fixes/cautions.ts";
import { byHand, command } from "../fixes/steps.ts";
import { plain, shellWord } from "../fixes/text.ts";
import type { JudgedPort, Rule, RuleInput } from "../rule.ts";
import { about, portAndOwner } from "../support/naming.ts";
import { addressesOf, answeringExternally, answersOn, anyIsKnown } from "../support/reach.ts";
import { servedIngresses } from "./ingress-nginx.ts";

function restoreNodePorts({ namespace, name, ports }: Service): string {
  const patch = [
    { op: "replace", path: "/spec/type", value: "NodePort" },
    ...ports.flatMap(({ nodePort }, index) =>
      nodePort ? { op: "add", path: `/spec/ports/${index}/nodePort`, value: nodePort } : [],
    ),
  ];
  return `kubectl -n ${shellWord(namespace)} patch service ${shellWord(name)} --type json -p ${shellWord(JSON.stringify(patch))}`;
}

function removeNodePort(port: JudgedPort, service: Service, input: RuleInput): Step {
  const [kubectl, name] = [`kubectl -n ${shellWord(service.namespace)}`, shellWord(service.name)];
  const lead = "ingress-nginx reaches the pods directly. If nothing else uses the NodePort, remove it";
  // The type ClusterIP gives up a load balancer's address, which no undo brings back.
  if (service.externalAddresses.length > 0) {
    return byHand(`${lead}. A load balancer that does not send to it needs allocateLoadBalancerNodePorts: false too:`, [
      `${kubectl} edit service ${name}`,
    ]);
  }
  return command(
    `${serviceCautions(port, ["nodeport"], input)}${lead}:`,
    [`${kubectl} patch service ${name} -p '{"spec":{"type":"ClusterIP"}}'`],
    [restoreNodePorts(service)],
  );
}

export const ingressBypassed: Rule = {
  name: "ingress-bypassed",
  severity: "info",
  summary: "An Ingress's backend also answers on a NodePort.",
  check(input) {
    const { facts, ports } = input;
    const backends = servedIngresses(facts.kubernetes).flatMap(({ ingress: { namespace, name, backends } }) =>
      backends.map(({ service, port }) => ({ name, key: `${namespace}/${service}/${port}` })),
    );
    const fronts = groupBy(backends, ({ key }) => key);
    if (fronts.size === 0 || facts.kubernetes?.services === undefined) return [];
    const services = directoryOf(facts.kubernetes.services);
    return ports.flatMap((port) => {
      const service = port.kind === "nodeport" && port.protocol === "tcp" && services.byNodePort("tcp", port.port);
      if (!service) return [];
      const own = service.ports.find(({ protocol, nodePort }) => protocol === "tcp" && nodePort === port.port);
      const names = [own?.port, own?.name].flatMap(
        (id) => fronts.get(`${service.namespace}/${service.name}/${id}`) ?? [],
      );
      const reach = answeringExternally(port);
      if (names.length === 0 || reach.length === 0) return [];
      const ingresses = listed([...new Set(names.map(({ name }) => name))].map(plain), 3);
      return {
        ...about(port),
        addresses: addressesOf(reach),
        certain: anyIsKnown(reach) && facts.kubernetes?.staleSince === undefined,
        message: `NodePort ${portAndOwner(port)} ${answersOn(reach)}, past the TLS and access rules of Ingress ${ingresses}.`,
        fix: [removeNodePort(port, service, input)],
      };
    });
  },
};
