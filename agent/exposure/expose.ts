import type { Facts } from "../../collectors/facts.ts";
import { familyOf } from "../../lib/ip/address.ts";
import { isSameList } from "../../lib/shallow.ts";
import { byNumber } from "../report/listing.ts";
import { dockerNames } from "./attribute/containers.ts";
import { joinCluster } from "./cluster/join.ts";
import { coverageOfNode } from "./gaps.ts";
import { entriesOf, type PortEntry } from "./group-ports.ts";
import { createLikeness } from "./likeness.ts";
import { indexListeners } from "./listeners.ts";
import { createPortMaker } from "./port-reach.ts";
import { computeReachability, type Reachability } from "./reachability.ts";
import type { ExposedNode, ExposedPort } from "./types.ts";

/** A forwarded range is cut wherever some rule names one of its ports. Adjacent pieces with the same verdicts are joined again. */
function continues(earlier: { entry: PortEntry; port: ExposedPort }, entry: PortEntry, port: ExposedPort): boolean {
  const translators = ({ outcomes }: PortEntry): unknown[] => [
    ...new Set(outcomes.map(({ translator }) => translator)),
  ];
  return (
    earlier.entry.ports[1] + 1n === entry.ports[0] &&
    entry.outcomes.length > 0 &&
    entry.listeners.length === 0 &&
    earlier.port.protocol === port.protocol &&
    earlier.port.kind === port.kind &&
    earlier.port.owner === port.owner &&
    isSameList(earlier.port.reach, port.reach) &&
    isSameList(earlier.port.indirect, port.indirect) &&
    isSameList(translators(earlier.entry), translators(entry))
  );
}

function withTakeovers(ports: readonly ExposedPort[], { nodePorts, proxy }: Reachability): readonly ExposedPort[] {
  const declared = new Set(nodePorts.map(({ family, protocol, port }) => `${family} ${protocol} ${port}`));
  const numbers = new Set(nodePorts.map(({ port }) => port));
  return ports.map((port) => {
    if (port.kind !== "socket" || !numbers.has(port.port)) return port;
    const isTaken = (address: string): boolean =>
      declared.has(`${familyOf(address)} ${port.protocol} ${port.port}`) &&
      proxy.scope?.addresses.includes(address) === true;
    const takenOver = [...new Set(port.reach.map(({ address }) => address).filter(isTaken))];
    return takenOver.length === 0 ? port : { ...port, insight: { ...port.insight, takenOver } };
  });
}

function comparePorts(a: ExposedPort, b: ExposedPort): number {
  const order = byNumber(a, b);
  if (order !== 0) return order;
  const [left, right] = [a, b].map(({ owner, binds }) => JSON.stringify([{ ...owner, pid: undefined }, binds])) as [
    string,
    string,
  ];
  return left < right ? -1 : Number(left > right);
}

/** Where each port answers, and whose it is. */
export function expose(facts: Facts, reachability: Reachability = computeReachability(facts)): ExposedNode {
  const coverage = coverageOfNode(facts, reachability);
  const listeners = indexListeners(facts);
  const portOf = createPortMaker({
    reachability,
    listeners,
    coverage,
    likeness: createLikeness(reachability.byInterface, listeners),
    ephemeralPorts: facts.sockets?.ephemeralPorts,
  });
  const found: { entry: PortEntry; port: ExposedPort }[] = [];
  for (const entry of entriesOf(reachability, listeners, dockerNames(facts))) {
    const port = portOf(entry);
    const earlier = found.at(-1);
    if (earlier === undefined || !continues(earlier, entry, port)) found.push({ entry, port });
    else found[found.length - 1] = { entry, port: { ...earlier.port, portEnd: Number(entry.ports[1]) } };
  }
  const ports = joinCluster(
    withTakeovers(
      found.map(({ port }) => port),
      reachability,
    ),
    facts,
    reachability,
    coverage,
  );
  const { proxy, firewall, openings } = reachability;
  return { ports: ports.toSorted(comparePorts), proxy, firewall, openings, coverage, reachability };
}
