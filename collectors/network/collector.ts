import { isDeepStrictEqual } from "node:util";
import { attempt } from "../../lib/attempt.ts";
import { messageOf } from "../../lib/errors.ts";
import type { CollectOptions, Collector, Reading } from "../collector.ts";
import {
  NETLINK_ROUTE,
  type NetlinkSocket,
  type NetlinkSubscription,
  openNetlink,
  subscribe,
} from "../netlink/socket.ts";
import type { View } from "../node/view.ts";
import type { NetworkFacts } from "./facts.ts";
import type { Topology } from "./link.ts";
import { type NetFiles, readLink, readNetFiles, readProcTopology } from "./proc.ts";
import { followRoutes } from "./route-changes.ts";
import { CHANGE_GROUPS, dumpTopology } from "./rtnetlink.ts";
import { readBridgeCalls, readSysctl } from "./sysctls.ts";
import { assignZones } from "./zones.ts";

/** A few changes, such as route_localnet on a pod's veth, are neither announced nor polled. */
const MAX_AGE_MS = 600_000;

/** For the announcements of some 5,000 routes between two scans. */
const ROOM_FOR_ROUTES = 4 << 20;

const PROC_ONLY_NOTE = "Read from /proc, which does not show routing rules: the kernel's default ones are assumed.";

export function createNetworkCollector(options: CollectOptions, view: View): Collector<NetworkFacts> {
  const { proc } = view.files;
  let kernel: { readonly netlink?: NetlinkSocket; readonly changes?: NetlinkSubscription } | undefined;
  let facts: NetworkFacts | undefined;
  let last: { readonly reading: Reading<NetworkFacts>; readonly at: number; readonly signs: unknown } | undefined;
  let polledDevices: readonly string[] = [];

  async function open(): Promise<NonNullable<typeof kernel>> {
    if (!options.netlink || !view.sharesNetwork) return {};
    const netlink = openNetlink(NETLINK_ROUTE);
    return { netlink, changes: options.continuous ? subscribe(NETLINK_ROUTE, CHANGE_GROUPS) : undefined };
  }

  function publish({ links, ...routing }: Topology): NetworkFacts {
    const fresh = { interfaces: assignZones(links, routing.routes), ...routing };
    if (facts === undefined || !isDeepStrictEqual(fresh, facts)) facts = fresh;
    polledDevices = facts.interfaces
      .filter(({ zone, addresses }) => zone === "external" || addresses.some(({ address }) => address.includes(".")))
      .map(({ name }) => name);
    return facts;
  }

  /** `signs` are taken before the reading, so that a change during it is seen by the next scan. */
  function unlessSame(signs: unknown, readAfresh: () => Reading<NetworkFacts>): Reading<NetworkFacts> {
    if (last === undefined || !isDeepStrictEqual(signs, last.signs) || performance.now() - last.at > MAX_AGE_MS) {
      last = { reading: readAfresh(), at: performance.now(), signs };
    }
    return last.reading;
  }

  /** Brings the last reading up to date, or else drops it. */
  function catchUp(changes: NetlinkSubscription | undefined, isAfterListing: boolean): void {
    if (changes === undefined || last === undefined || facts?.routeBlocks === undefined) {
      if (changes?.hasNews() ?? true) last = undefined;
      return;
    }
    const followed = followRoutes(facts, changes, isAfterListing);
    facts = followed ?? facts;
    last = followed && { ...last, reading: { status: "ok", facts } };
  }

  function readFromNetlink(netlink: NetlinkSocket, changes: NetlinkSubscription | undefined): Reading<NetworkFacts> {
    catchUp(changes, false);
    const before = last;
    // The kernel announces every other setting that we read.
    const signs = ["all", ...polledDevices].map((device) => readSysctl(proc, "ipv4", device, "route_localnet"));
    const reading = unlessSame([signs, readBridgeCalls(proc)], () => ({
      status: "ok",
      facts: publish(dumpTopology(netlink, proc)),
    }));
    if (last !== before && facts?.routeBlocks !== undefined) {
      changes?.setRoom(ROOM_FOR_ROUTES);
      catchUp(changes, true);
    }
    return reading;
  }

  function readFromProc(): Reading<NetworkFacts> {
    const files = readNetFiles(view);
    return unlessSame([files, polledDevices.map((device) => readLink(view, device))], () => interpret(files));
  }

  function interpret(files: NetFiles): Reading<NetworkFacts> {
    const { topology, gaps } = readProcTopology(view, files);
    const current = publish(topology);
    if (view.live && !view.sharesNetwork) {
      return { status: "partial", detail: `The node's network settings cannot be read. ${view.doubt}`, facts: current };
    }
    if (gaps.length === 0) return { status: "ok", detail: PROC_ONLY_NOTE, facts: current };
    const detail = `Only netlink tells ${gaps.join(", and ")}. Install the optional koffi package, and allow netlink sockets.`;
    return { status: "partial", detail, facts: current };
  }

  async function read(): Promise<Reading<NetworkFacts>> {
    kernel ??= await open();
    const { netlink, changes } = kernel;
    try {
      return (netlink && attempt(() => readFromNetlink(netlink, changes))) ?? readFromProc();
    } catch (error) {
      const remedy = "Check that --path.procfs names the node's /proc, and that portscope may read it.";
      return { status: "failed", detail: `Cannot read the addresses and routes: ${messageOf(error)}. ${remedy}` };
    }
  }

  function close(): void {
    kernel?.netlink?.close();
    kernel?.changes?.close();
  }

  return { read, close };
}
