// A standby binds to a floating address that another node holds, and answers on it after a failover.
import type { Facts } from "../../../collectors/facts.ts";
import { addressSet, inAny, includesAddress } from "../../../lib/ip/cidr.ts";
import { isWildcard, LOOPBACK, MULTICAST } from "../../../lib/ip/well-known.ts";
import type { ExposedPort } from "../../exposure/types.ts";
import type { Scope } from "../../policy/scope.ts";
import { observedScope } from "./observed-scope.ts";
import { answering } from "./reach.ts";

const NEVER_FLOATING = inAny([LOOPBACK, MULTICAST, addressSet(["255.255.255.255"])]);

/** The addresses that a socket is bound to and the node does not hold. */
export function awaitedAddresses({ kind, binds, reach }: ExposedPort, { network }: Facts): string[] {
  if (kind !== "socket" || network === undefined) return [];
  return binds.filter(
    (bind) =>
      !isWildcard(bind) &&
      !reach.some(({ address }) => address === bind) &&
      !includesAddress(NEVER_FLOATING, bind) &&
      !network.interfaces.some(({ addresses }) => addresses.some(({ address }) => address === bind)),
  );
}

/** Where the port answers now, and where it will after a failover. */
export function scopeWithAwaited(port: ExposedPort, facts: Facts): Scope | undefined {
  const [scope, awaited] = [observedScope(port, facts), awaitedAddresses(port, facts)];
  if (scope === undefined || awaited.length === 0) return scope;
  return [...(answering(port).length > 0 ? scope : []), ...awaited];
}
