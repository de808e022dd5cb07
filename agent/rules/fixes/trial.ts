// Walks suggested drops before they are printed, on nodes where a data plane may take a packet past their hook.
import type { Facts } from "../../../collectors/facts.ts";
import { addressSet } from "../../../lib/ip/cidr.ts";
import { PROTOCOLS } from "../../../lib/ip/protocol.ts";
import { only, rangesOf, subtract } from "../../../lib/ip/ranges.ts";
import { memoized } from "../../../lib/memoize.ts";
import { parseNftables } from "../../../lib/ruleset/nft/tables.ts";
import { rulesetOf } from "../../../lib/ruleset/parse.ts";
import { packetSetOf } from "../../exposure/outcomes.ts";
import type { Reachability } from "../../exposure/reachability.ts";
import { type Ingress, STAND_IN } from "../../exposure/topology.ts";
import { planesOf } from "../../planes/index.ts";
import { ALL_PORTS, narrowed } from "../../walk/flow.ts";
import { type Outcome, type PacketSet, travel } from "../../walk/journey.ts";
import { type Kernel, kernelOf, TooIntricate } from "../../walk/kernel.ts";
import { type Drop, previewOf } from "./drops.ts";

/**
 * Gives the drops, with any that an uplink needs beside them. Otherwise it says why they will not do.
 * With `isForSockets`, packets that a forward on the same port takes do not count.
 */
export type DropTrial = (drops: readonly Drop[], isForSockets: boolean) => readonly Drop[] | "leaks" | "too intricate";

/** What nft and iptables read as this one device, and a shell leaves alone. A last `+` is iptables' wildcard. */
export const PLAIN_DEVICE = /^\w[\w.@:+-]*(?<!\+)$/;

/** The same drop on each of these uplinks that a command can name. */
export function atUplinks({ arrival: _, ...drop }: Drop, uplinks: readonly string[]): Drop[] {
  return uplinks.filter((uplink) => PLAIN_DEVICE.test(uplink)).map((uplink) => ({ ...drop, uplink }));
}

/** The packets that a drop is meant to stop on one interface. */
function packetsOf(drop: Drop, ingress: Ingress): PacketSet[] {
  const { family, to, destinations, sparedDestinations = [], sparedSources = [] } = drop;
  const own = [...ingress.direct, ...ingress.indirect].map(({ value }) => value);
  const addresses = destinations
    ? addressSet(destinations)[family]
    : subtract(rangesOf([...own, STAND_IN[family]].flatMap(only)), addressSet(sparedDestinations)[family]);
  const sources = subtract(ingress.plausibleSources, addressSet(sparedSources)[family]);
  const isItsWay = family === ingress.family && (drop.arrival ?? ingress.device) === ingress.device;
  if (!isItsWay || addresses.length === 0 || sources.length === 0) return [];
  const ports = to ? rangesOf(to.ports.map(([low, high]) => [BigInt(low), BigInt(high)])) : ALL_PORTS;
  return (to ? [to.protocol] : PROTOCOLS).map((protocol) => {
    const packets = packetSetOf(ingress, protocol, addresses, ports);
    return { ...packets, flow: narrowed(packets.flow, "source", sources) };
  });
}

function getsThrough(kernel: Kernel, packets: PacketSet, isForSockets: boolean): boolean {
  const counts = ({ fate, flow }: Outcome): boolean =>
    fate !== "refused" && !(isForSockets && flow.state.translatedBy !== undefined);
  return travel(kernel, packets).outcomes.some(counts);
}

export function createDropTrial(facts: Facts, { topology, servedBy, gaps }: Reachability): DropTrial {
  // Netfilter alone needs no trial: every NAT chain runs after these hooks, and a drop is final.
  if (servedBy === undefined) return (drops) => drops;
  const external = topology.ingresses.filter(({ zone }) => zone === "external");
  const node = memoized(() => {
    const ruleset = rulesetOf(facts.netfilter ?? { iptables: [], nftables: [], ipsets: "" });
    const planes = planesOf(facts, ruleset).map(({ stages }) => stages);
    return { planes, kernel: kernelOf(topology.network, ruleset.tables, planes) };
  });
  const uplinksOf = ({ device }: Ingress): string[] => node().planes.flatMap((plane) => plane.portsOf?.(device) ?? []);

  const attempt: DropTrial = (drops, isForSockets) => {
    function leaksWith(added: readonly Drop[]): { drop: Drop; ingress: Ingress }[] {
      const kernel = node().kernel.adding(parseNftables([previewOf(added)]));
      return drops.flatMap((drop) =>
        external
          .filter((ingress) => packetsOf(drop, ingress).some((packets) => getsThrough(kernel, packets, isForSockets)))
          .map((ingress) => ({ drop, ingress })),
      );
    }

    const leaks = leaksWith(drops);
    if (leaks.length === 0) return drops;
    const more = leaks.flatMap(({ drop, ingress }) => atUplinks(drop, uplinksOf(ingress)));
    const all = [...drops, ...more];
    return more.length > 0 && leaksWith(all).length === 0 ? all : "leaks";
  };

  // Rules that have used up one walk's budget would do so again for every finding.
  let isTooIntricate = gaps.some(({ source, hides }) => source === "walk" && hides === "verdicts");
  return (drops, isForSockets) => {
    try {
      if (!isTooIntricate) return attempt(drops, isForSockets);
    } catch (error) {
      if (!(error instanceof TooIntricate)) throw error;
      isTooIntricate = true;
    }
    return "too intricate";
  };
}
