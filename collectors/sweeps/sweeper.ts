// Lists the node's listeners between scans, to notice those that no scan sees.
import { attempt } from "../../lib/attempt.ts";
import { PROTOCOLS, type Protocol } from "../../lib/ip/protocol.ts";
import type { CollectOptions } from "../collector.ts";
import { findView } from "../node/view.ts";
import type { SocketFacts } from "../sockets/facts.ts";
import { openTables } from "../sockets/tables.ts";
import { createOwnerSeeker } from "./owners.ts";
import { createPace } from "./pace.ts";
import { createSightings, type Departures } from "./sightings.ts";

export interface Sweeper {
  /** Takes what a scan saw, and gives the listeners that came and went unseen since the last one. */
  afterScan(sockets: SocketFacts): Departures;
  /** How often each protocol is swept now. */
  intervalSeconds(): Record<Protocol, number>;
  close(): void;
}

/** Undefined for a copy of /proc, in which nothing comes or goes. */
export async function startSweeper(
  options: Pick<CollectOptions, "paths" | "netlink" | "disabled">,
  intervalMs: number,
  first: { readonly nodeName: string; readonly sockets: SocketFacts },
): Promise<Sweeper | undefined> {
  const view = findView(options.paths);
  if (!view.live) return undefined;
  const { tables, close } = openTables(view, options.netlink);
  const sightings = createSightings(first.sockets);
  const seekOwners = options.disabled.includes("owners") ? undefined : createOwnerSeeker(view, first.nodeName);
  // Each protocol has its own pace, so that 20,000 UDP sockets do not slow the sweeps of TCP.
  const sweeps = PROTOCOLS.map((protocol) => ({
    protocol,
    tables: tables.filter((table) => table.protocol === protocol),
    pace: createPace(intervalMs),
  }));

  function tick(): void {
    for (const { protocol, tables, pace } of sweeps) {
      // The scans report a table that cannot be read.
      pace.run(() =>
        attempt(() =>
          sightings.swept(
            protocol,
            tables.flatMap((table) => table.read(0).listeners),
          ),
        ),
      );
    }
    seekOwners?.(sightings.unowned());
  }
  const timer = setInterval(tick, intervalMs).unref();

  return {
    afterScan: sightings.scanned,
    intervalSeconds: () =>
      Object.fromEntries(sweeps.map(({ protocol, pace }) => [protocol, pace.everyMs() / 1000])) as Record<
        Protocol,
        number
      >,
    close(): void {
      clearInterval(timer);
      close();
    },
  };
}
