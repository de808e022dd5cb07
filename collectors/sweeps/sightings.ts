// Follows the listeners that sweeps see and the last scan did not, until a scan sees them or they close.
import type { Protocol } from "../../lib/ip/protocol.ts";
import { isWellKnownUdpPort } from "../../lib/ip/udp-services.ts";
import type { HeldListener } from "../containers/facts.ts";
import type { Listener, SocketFacts } from "../sockets/facts.ts";

/** What is kept between two scans. Past these a listener is only counted. */
const MOST_DEPARTURES = 150;
const MOST_OF_ONE_PROGRAM = 30;
/** A resolver may ask from any port, and closes its socket on the answer. A UDP server stays for longer. */
const SWEEPS_OF_A_UDP_SERVER = 2;

export interface Sighting {
  /** Gains its holder when that is found. */
  listener: HeldListener;
  /** Milliseconds since 1970. */
  readonly firstSeen: number;
  lastSeen: number;
  sweeps: number;
  searches: number;
}

export interface Departures {
  readonly kept: readonly Sighting[];
  /** With those that were not kept. */
  readonly count: number;
}

export interface Sightings {
  swept(protocol: Protocol, listeners: readonly Listener[]): void;
  /** Gives the listeners that came and went since the last scan. */
  scanned(sockets: SocketFacts): Departures;
  /** The open ones whose holder is not known. */
  unowned(): Sighting[];
}

function isServer({ listener, sweeps }: Sighting): boolean {
  return listener.protocol !== "udp" || sweeps >= SWEEPS_OF_A_UDP_SERVER;
}

const inodesOf = ({ listeners }: SocketFacts): Set<number> => new Set(listeners.map(({ inode }) => inode));

export function createSightings(first: SocketFacts, now = Date.now): Sightings {
  let lastScan = first;
  let scannedInodes = inodesOf(first);
  const open: Record<Protocol, Map<string, Sighting>> = { tcp: new Map(), udp: new Map(), sctp: new Map() };
  let departed = new Map<string, Sighting[]>();
  let [kept, passedOver] = [0, 0];

  function isNews({ protocol, port, inode }: Listener): boolean {
    const [low, high] = lastScan.ephemeralPorts;
    const isClient = protocol === "udp" && port >= low && port <= high && !isWellKnownUdpPort(port);
    return !scannedInodes.has(inode) && !isClient;
  }

  /** One program that opens thousands must not crowd out another that opens one. */
  function depart(sighting: Sighting): void {
    const { holder, uid } = sighting.listener;
    const program = holder === undefined ? `${uid}` : `${holder.exe} ${holder.process}`;
    const siblings = departed.get(program) ?? [];
    if (kept >= MOST_DEPARTURES || siblings.length >= MOST_OF_ONE_PROGRAM) {
      passedOver++;
      return;
    }
    departed.set(program, [...siblings, sighting]);
    kept++;
  }

  return {
    swept(protocol, listeners): void {
      const before = open[protocol];
      const news = listeners.filter(isNews);
      if (news.length === 0 && before.size === 0) return;
      const time = now();
      const after = new Map<string, Sighting>();
      for (const listener of news) {
        // An SCTP socket has a row for each of its addresses.
        const key = `${listener.inode} ${listener.address} ${listener.port}`;
        const sighting = before.get(key) ?? { listener, firstSeen: time, lastSeen: time, sweeps: 0, searches: 0 };
        sighting.lastSeen = time;
        sighting.sweeps++;
        after.set(key, sighting);
      }
      for (const [key, sighting] of before) {
        if (!after.has(key) && !scannedInodes.has(sighting.listener.inode) && isServer(sighting)) depart(sighting);
      }
      open[protocol] = after;
    },
    scanned(sockets): Departures {
      if (sockets !== lastScan) [lastScan, scannedInodes] = [sockets, inodesOf(sockets)];
      for (const sightings of Object.values(open)) {
        for (const [key, { listener }] of sightings) if (scannedInodes.has(listener.inode)) sightings.delete(key);
      }
      // One may have closed after this scan listed it.
      const unseen = [...departed.values()].flat().filter(({ listener }) => !scannedInodes.has(listener.inode));
      const count = unseen.length + passedOver;
      [departed, kept, passedOver] = [new Map(), 0, 0];
      return { kept: unseen, count };
    },
    unowned: () =>
      Object.values(open)
        .flatMap((sightings) => [...sightings.values()])
        .filter((sighting) => sighting.listener.holder === undefined && isServer(sighting)),
  };
}
