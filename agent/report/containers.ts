// What a report says of the network namespaces beside the node's own. None of it enters `ports`.

import { counted } from "../../lib/text.ts";
import { ownerName } from "./describe.ts";
import type { Owner, Port, Written } from "./model.ts";

export type Container = NonNullable<Written["containers"]>[number];
export type ContainerListener = Container["listeners"][number];

/** Where a forward's packets end, in a container of this node. Its owner is the container if no process takes them. */
export type Receiver = NonNullable<Port["receivers"]>[number];

export function endpointName({ address, port }: Pick<Receiver, "address" | "port">): string {
  return address.includes(":") ? `[${address}]:${port}` : `${address}:${port}`;
}

/** The program, and the pod or container that it runs in. */
export function processInContainer(owner: Owner): string {
  const place = ownerName(owner);
  if (owner.process === undefined || place.includes(owner.process)) return place;
  return `${owner.process} in ${place}`;
}

export function describeReceiver(receiver: Receiver): string {
  const taker = receiver.listening
    ? processInContainer(receiver.owner)
    : `nothing listens there in ${ownerName(receiver.owner)}`;
  return `${endpointName(receiver)}: ${taker}`;
}

/** "3 containers have 7 listeners, 2 of them undeclared" */
export function containersSummary(containers: readonly Container[]): string {
  const listeners = containers.flatMap((container) => container.listeners);
  const undeclared = listeners.filter(({ declared }) => declared === false).length;
  const have = `${counted(containers.length, "container")} ${containers.length === 1 ? "has" : "have"}`;
  return `${have} ${counted(listeners.length, "listener")}${undeclared > 0 ? `, ${undeclared} of them undeclared` : ""}`;
}
