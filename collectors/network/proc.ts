import { networkInterfaces } from "node:os";
import { basename } from "node:path";
import { attempt } from "../../lib/attempt.ts";
import { addressSet, includesAddress } from "../../lib/ip/cidr.ts";
import { withoutUndefined } from "../../lib/plain.ts";
import { required, unlessAbsent } from "../node/files.ts";
import type { View } from "../node/view.ts";
import type { Route } from "./facts.ts";
import { IFF_UP, type Link, LOCAL_TABLE, SERVICE_DEVICES, type Topology } from "./link.ts";
import { parseDevices, parseFibTrie, parseInet6Addresses, parseIpv4Routes, parseIpv6Routes } from "./proc-files.ts";
import { type Conf, readConf, settingsInEffect } from "./sysctls.ts";

/** For settings that cannot be read: those that hide no port. */
const WIDEST: Conf = { forwarding: 1, routeLocalnet: 0, rpFilter: 0, ipv6Forwarding: 1, ipv6ForceForwarding: 0 };

/** The text of the files under /proc/net that describe the network. */
export interface NetFiles {
  readonly dev: string;
  readonly fibTrie: string;
  readonly route: string;
  readonly inet6: string;
  readonly ipv6Route: string;
}

export function readNetFiles({ net }: View): NetFiles {
  return {
    // Less the counters, so that the text changes only when the network does.
    dev: required(net.text("dev")).replace(/:.*/g, ":"),
    fibTrie: required(net.text("fib_trie")),
    route: required(net.text("route")),
    inet6: unlessAbsent(net.text("if_inet6")) ?? "",
    ipv6Route: unlessAbsent(net.text("ipv6_route")) ?? "",
  };
}

interface Placement {
  readonly device: string;
  readonly prefixLength: number;
}

/** The network without netlink. `gaps` says what had to be guessed. */
export function readProcTopology(view: View, files: NetFiles): { topology: Topology; gaps: string[] } {
  const devices = parseDevices(files.dev);
  if (devices.length === 0) throw new Error(`${view.net.path("dev")} lists no interface`);
  const mainRoutes = parseIpv4Routes(files.route);
  const { local, hasOtherTables } = parseFibTrie(files.fibTrie);
  const inet6 = parseInet6Addresses(files.inet6);
  const links = new Map(devices.map((name) => [name, readLink(view, name)]));
  for (const { device, index, address, prefixLength } of inet6) {
    const link = links.get(device);
    link?.addresses.push({ address, prefixLength });
    if (link !== undefined) link.index = index;
  }

  const { place, guessed } = createPlacer(view, devices, mainRoutes);
  const localRoutes = local.map(({ address, prefixLength, type }): Route => {
    const isAddress = type === "local" && prefixLength === 32;
    const placement = place(address, isAddress);
    if (isAddress) links.get(placement.device)?.addresses.push({ address, prefixLength: placement.prefixLength });
    const destination = `${address}/${prefixLength}`;
    return { family: 4, table: LOCAL_TABLE, type, destination, metric: 0, interfaces: [placement.device] };
  });

  const gaps = [];
  if (guessed.length > 0)
    gaps.push(`which interface has ${guessed[0]}${guessed.length > 1 ? ` and ${guessed.length - 1} more` : ""}`);
  if (hasOtherTables) gaps.push("the routing rules that choose among this node's tables");
  const routes = [...mainRoutes, ...localRoutes, ...parseIpv6Routes(files.ipv6Route)];
  return { topology: { links: [...links.values()], routes }, gaps };
}

export function readLink({ files, live, sharesNetwork }: View, name: string): Link {
  const folder = files.sys.under(`class/net/${name}`);
  const flags = folder.text("flags").value;
  const master = folder.link("master").value;
  const index = Number(folder.text("ifindex").value) || 0;
  const hasPeer = index !== 0 && Number(folder.text("iflink").value) !== index;
  const kind =
    /^DEVTYPE=(.+)$/m.exec(folder.text("uevent").value ?? "")?.[1] ??
    (folder.text("tun_flags").value === undefined ? undefined : "tun") ??
    (hasPeer && name.startsWith("veth") ? "veth" : undefined);
  // /proc/sys/net always answers for the reader's namespace.
  const hasSettings = (sharesNetwork || !live) && files.proc.stat("sys/net/ipv4/conf/all").value !== undefined;
  const conf = (device: string): Conf => (hasSettings ? readConf(files.proc, device) : WIDEST);
  return withoutUndefined({
    name,
    index,
    up: flags === undefined || (Number(flags) & IFF_UP) !== 0,
    loopback: name === "lo",
    kind,
    isKindHidden: kind === undefined && folder.link("device").value === undefined ? true : undefined,
    master: master && basename(master),
    addresses: [],
    ...settingsInEffect(conf(name), conf("all")),
  });
}

/** No file says which interface has an IPv4 address. The C library does for those that run; else the routes may. */
function createPlacer(
  view: View,
  devices: readonly string[],
  routes: readonly Route[],
): { place(address: string, isAddress: boolean): Placement; guessed: readonly string[] } {
  const running = view.sharesNetwork ? attempt(networkInterfaces) : undefined;
  const listed = new Map<string, Placement>();
  for (const [label, addresses = []] of Object.entries(running ?? {})) {
    // An alias is labelled eth0:1.
    const device = label.split(":", 1)[0] ?? label;
    for (const { address, cidr } of addresses)
      listed.set(address, { device, prefixLength: prefixLengthOf(cidr ?? "/32") });
  }
  const connected = routes
    .filter(({ gateway, destination, interfaces }) => !gateway && !destination.endsWith("/0") && interfaces.length > 0)
    .map(({ destination, interfaces: [device = ""] }) => ({
      device,
      prefixLength: prefixLengthOf(destination),
      set: addressSet([destination]),
    }))
    .sort((a, b) => b.prefixLength - a.prefixLength);
  const serviceDevice = SERVICE_DEVICES.find((name) => devices.includes(name));
  const defaultDevice = routes.find(({ destination }) => destination.endsWith("/0"))?.interfaces[0];
  const guessed: string[] = [];

  function place(address: string, isAddress: boolean): Placement {
    const known = listed.get(address) ?? connected.find(({ set }) => includesAddress(set, address));
    if (known !== undefined) return known;
    if (address.startsWith("127.") || !isAddress) return { device: "lo", prefixLength: 8 };
    if (running === undefined || serviceDevice === undefined) guessed.push(address);
    return {
      device: serviceDevice ?? defaultDevice ?? devices.find((name) => name !== "lo") ?? "lo",
      prefixLength: 32,
    };
  }

  return { place, guessed };
}

function prefixLengthOf(cidr: string): number {
  return Number(cidr.slice(cidr.indexOf("/") + 1));
}
