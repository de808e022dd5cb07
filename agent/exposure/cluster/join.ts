import { KUBE_PROXY, titleOf } from "../../../collectors/data-planes/index.ts";
import type { Facts } from "../../../collectors/facts.ts";
import type { KubernetesFacts } from "../../../collectors/kubernetes/facts.ts";
import { memoized } from "../../../lib/memoize.ts";
import type { Coverage } from "../../report/coverage.ts";
import type { Reachability } from "../reachability.ts";
import type { ExposedPort } from "../types.ts";
import { directoryOf, isServiceProxy } from "./directory.ts";
import { inferPorts } from "./inferred.ts";
import { nameOwners } from "./owners.ts";

function identityOf({ kind, protocol, port, owner }: ExposedPort): string {
  return [kind, protocol, port, owner.namespace, owner.service ?? owner.pod].join("/");
}

/** Where no backend shows what a NodePort leads to, its Service's port is the best sign. */
function withServicePorts(ports: readonly ExposedPort[], { services = [] }: KubernetesFacts): ExposedPort[] {
  const directory = memoized(() => directoryOf(services));
  return ports.map((port) => {
    if (port.kind !== "nodeport" || port.insight.targets.length > 0) return port;
    const service = directory().byNodePort(port.protocol, port.port);
    const servicePort = service?.ports.find(({ nodePort }) => nodePort === port.port)?.port;
    return servicePort === undefined ? port : { ...port, insight: { ...port.insight, servicePort } };
  });
}

/** Names owners from the API, and adds the ports that only the API can tell of. The result is not sorted. */
export function joinCluster(
  ports: readonly ExposedPort[],
  facts: Facts,
  { topology, proxy }: Pick<Reachability, "topology" | "proxy">,
  coverage: Coverage,
): readonly ExposedPort[] {
  if (facts.kubernetes === undefined) return ports;
  const named = withServicePorts(nameOwners(ports, facts.kubernetes), facts.kubernetes);
  const isUnread = proxy.name !== KUBE_PROXY && !proxy.isPlaneRead;
  const reason = isUnread ? `${titleOf(proxy.name)} forwards where no rule shows it.` : coverage.blindness;
  if (reason === undefined) return named;

  // Another data plane sees a Service's packets first, so whatever rules kube-proxy left behind decide nothing.
  const isOutranked = (port: ExposedPort): boolean => isUnread && port.kind !== "hostport";
  const observed = new Set(named.filter((port) => !isOutranked(port)).map(identityOf));
  const inferred = inferPorts(facts.kubernetes, topology, reason).filter((port) => !observed.has(identityOf(port)));
  const replaced = new Set(inferred.map(identityOf));
  const nodePorts = inferred.filter(({ kind }) => kind === "nodeport");
  const numbers = new Set(nodePorts.map(({ protocol, port }) => `${protocol}/${port}`));
  // OVN and an old kube-proxy hold a socket only to reserve the number.
  const isPlaceholder = ({ kind, protocol, port, owner }: ExposedPort): boolean =>
    kind === "socket" && isServiceProxy(owner) && numbers.has(`${protocol}/${port}`);
  return [
    ...named.filter((port) => !replaced.has(identityOf(port)) && !isPlaceholder(port)),
    ...withServicePorts(inferred, facts.kubernetes),
  ];
}
