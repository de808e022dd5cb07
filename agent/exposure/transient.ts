import type { Facts } from "../../collectors/facts.ts";
import type { Sighting } from "../../collectors/sweeps/sightings.ts";
import { expose } from "./expose.ts";
import { withListeners } from "./held-listeners.ts";
import type { Reachability } from "./reachability.ts";
import type { ExposedPort } from "./types.ts";

/** A listener that came and went between two scans, with where it answered by the rules of that time. */
export interface TransientPort extends ExposedPort {
  /** Milliseconds since 1970. */
  readonly lastSeen: number;
  /** The kernel picked its number, so the next one will have another. */
  readonly hasRandomNumber: boolean;
}

export function exposeTransient(
  facts: Facts,
  reachability: Reachability,
  departed: readonly Sighting[],
): TransientPort[] {
  const listeners = departed.map(({ listener }) => listener);
  const [low = 0, high = 0] = facts.sockets?.ephemeralPorts ?? [];
  return expose(withListeners(facts, listeners), reachability).ports.flatMap((port) => {
    const times = departed
      .filter(({ listener }) => listener.protocol === port.protocol && listener.port === port.port)
      .map(({ lastSeen }) => lastSeen);
    if (port.kind !== "socket" || times.length === 0) return [];
    // Of the UDP sockets, the sweeps keep only servers.
    const hasRandomNumber = port.protocol !== "udp" && port.port >= low && port.port <= high;
    return { ...port, lastSeen: Math.max(...times), hasRandomNumber };
  });
}
