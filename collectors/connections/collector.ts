import { codeOf, messageOf } from "../../lib/errors.ts";
import { addressSet, includesAddress } from "../../lib/ip/cidr.ts";
import { memoized } from "../../lib/memoize.ts";
import type { CollectOptions, Reading } from "../collector.ts";
import type { IpvsFacts } from "../ipvs/facts.ts";
import type { NetworkFacts } from "../network/facts.ts";
import { describeOtherNetwork, type View } from "../node/view.ts";
import { readConnections } from "../sockets/connections.ts";
import type { SocketFacts } from "../sockets/facts.ts";
import { countTracked } from "./conntrack.ts";
import { countEstablished } from "./established.ts";
import type { ConnectionFacts } from "./facts.ts";
import { createTally } from "./tally.ts";

interface Needed {
  readonly ipvs?: IpvsFacts | undefined;
  readonly sockets?: SocketFacts | undefined;
  readonly network?: NetworkFacts | undefined;
}

export function readClients(
  { netlink }: CollectOptions,
  view: View,
  { sockets, network, ipvs }: Needed,
): Reading<ConnectionFacts> {
  if (sockets === undefined) return { status: "disabled", detail: "It needs the sockets collector." };
  const tally = createTally();
  const tcpPorts = new Set(sockets.listeners.filter(({ protocol }) => protocol === "tcp").map(({ port }) => port));
  if (netlink && view.sharesNetwork) countEstablished(tally, tcpPorts);
  else
    for (const { address, port, peer } of readConnections(view, tcpPorts)) tally.add("tcp", address, port, false, peer);

  const facts = (): ConnectionFacts => ({ destinations: tally.list() });
  const partial = (cause: string): Reading<ConnectionFacts> => ({
    status: "partial",
    detail: `The clients of forwards and of UDP ports cannot be read. ${cause}`,
    facts: facts(),
  });
  if (!view.sharesNetwork) return partial(describeOtherNetwork(view, "connections"));
  // To ask would load the module.
  if (view.files.proc.stat("sys/net/netfilter/nf_conntrack_count").problem === "absent")
    return partial("This kernel tracks no connections.");
  const served = new Set(sockets.listeners.map(({ protocol, port }) => `${protocol} ${port}`));
  const own = addressSet(network?.routes.filter(({ type }) => type === "local").map((one) => one.destination) ?? []);
  const isOwn = memoized((address: string) => includesAddress(own, address));
  try {
    countTracked(
      tally,
      (protocol, address, port) => served.has(`${protocol} ${port}`) && isOwn(address),
      Boolean(ipvs?.services.length),
    );
  } catch (error) {
    return partial(codeOf(error) === "EPERM" ? "Run with sudo, or grant NET_ADMIN." : `${messageOf(error)}.`);
  }
  return { status: "ok", facts: facts() };
}
