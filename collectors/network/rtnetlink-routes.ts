import type { Family } from "../../lib/ip/address.ts";
import { withoutUndefined } from "../../lib/plain.ts";
import { aligned, readU16, readU32 } from "../netlink/bytes.ts";
import { familyFromNumber } from "../netlink/families.ts";
import { attributesOf, InPlace } from "../netlink/in-place.ts";
import type { Route, RoutingRule } from "./facts.ts";
import type { NextHop, NextHops } from "./next-hops.ts";
import { ROUTE_TYPES } from "./route-types.ts";
import { addressText } from "./rtnetlink-links.ts";

/** struct rtmsg and struct fib_rule_hdr have the same shape. */
export const RTMSG_SIZE = 12;
const AT = { family: 0, destinationLength: 1, sourceLength: 2, tos: 3, table: 4, type: 7, flags: 8 } as const;

const RTA = {
  DST: 1,
  SRC: 2,
  OIF: 4,
  GATEWAY: 5,
  PRIORITY: 6,
  MULTIPATH: 9,
  TABLE: 15,
  ENCAP_TYPE: 21,
  NH_ID: 30,
} as const;
/** With those that choose no way: PREFSRC, METRICS, FLOW, CACHEINFO, VIA, PREF, ENCAP, EXPIRES and PAD. */
const ROUTE_ATTRIBUTES: ReadonlySet<number> = new Set([...Object.values(RTA), 7, 8, 11, 12, 18, 20, 22, 23, 24]);
/** LWTUNNEL_ENCAP_*, as `ip route` names them. */
const ENCAPSULATIONS = ["none", "mpls", "ip", "ila", "ip6", "seg6", "bpf", "seg6local", "rpl", "ioam6", "xfrm"];
/** These only wrap a packet that leaves. Another may unwrap or redirect one that arrives. */
const WRAPPINGS: ReadonlySet<number> = new Set(
  ["mpls", "ip", "ip6", "seg6", "xfrm"].map((name) => ENCAPSULATIONS.indexOf(name)),
);
const TYPE_MASK = 0x3fff;
const RTM_F_CLONED = 0x200;
const RTNEXTHOP_SIZE = 8;

const FRA = {
  DST: 1,
  SRC: 2,
  IIFNAME: 3,
  GOTO: 4,
  PRIORITY: 6,
  FWMARK: 10,
  SUPPRESS_PREFIXLEN: 14,
  TABLE: 15,
  FWMASK: 16,
  OIFNAME: 17,
  IP_PROTO: 22,
  DPORT_RANGE: 24,
} as const;
const OTHER_SELECTORS = [
  [12, "tun_id"],
  [13, "suppress_ifgroup"],
  [19, "l3mdev"],
  [20, "uidrange"],
  [23, "sport"],
  [25, "dscp"],
  [26, "flowlabel"],
] as const;
const FRA_DPORT_MASK = 29;
/** With those that select nothing: FLOW, PAD and PROTOCOL. */
const RULE_ATTRIBUTES: ReadonlySet<number> = new Set([...Object.values(FRA), FRA_DPORT_MASK, 11, 18, 21]);
const FIB_RULE_INVERT = 0x2;
const RULE_ACTIONS: Readonly<Record<number, RoutingRule["action"]>> = { 1: "lookup", 2: "goto", 3: "nop" };
const UNSET = 0xffffffff;

/** An interface's name by its index. */
export type NameOf = (index: number) => string | undefined;

/** The address in a route's message. A default route has none. */
export function destinationIn(buffer: Buffer, start: number, end: number): InPlace | undefined {
  return new InPlace(buffer, start + RTMSG_SIZE, end).get(RTA.DST);
}

/** The type of the first attribute that is not among `known`. */
function firstUnknown(attributes: InPlace, known: ReadonlySet<number>): number | undefined {
  return attributes
    .items()
    .map(({ buffer, start }) => readU16(buffer, start - 2) & TYPE_MASK)
    .find((type) => !known.has(type));
}

/** struct rtmsg with its attributes. Undefined for a cached route, or another family's. */
export function parseRoute(message: Buffer, nameOf: NameOf, objects?: NextHops): Route | undefined {
  const family = message.length < RTMSG_SIZE ? undefined : familyFromNumber(message[AT.family]);
  if (family === undefined || readU32(message, AT.flags) & RTM_F_CLONED) return undefined;
  const attributes = attributesOf(message, RTMSG_SIZE);
  const object = attributes.u32(RTA.NH_ID);
  const hops = objects?.get(object ?? 0) ?? nextHops(attributes, family);
  const route: Route = {
    family,
    table: attributes.u32(RTA.TABLE) ?? message.readUInt8(AT.table),
    type: ROUTE_TYPES[message.readUInt8(AT.type)] ?? "unspec",
    destination: prefix(attributes.get(RTA.DST), message.readUInt8(AT.destinationLength), family),
    metric: attributes.u32(RTA.PRIORITY) ?? 0,
    interfaces: hops.flatMap(({ index }) => nameOf(index) ?? []),
  };
  if (hops[0]?.gateway !== undefined) route.gateway = hops[0].gateway;
  if (message[AT.sourceLength])
    route.from = prefix(attributes.get(RTA.SRC), message.readUInt8(AT.sourceLength), family);
  if (message[AT.tos]) route.tos = message.readUInt8(AT.tos);
  const attribute = firstUnknown(attributes, ROUTE_ATTRIBUTES);
  const odd = hops.find(({ encapsulation }) => encapsulation && !WRAPPINGS.has(encapsulation))?.encapsulation;
  if (attribute !== undefined) route.unknown = `attribute ${attribute}`;
  else if (odd !== undefined) route.unknown = `encapsulation ${ENCAPSULATIONS[odd] ?? odd}`;
  else if (object !== undefined && route.type === "unicast" && !hops[0]?.index) route.unknown = `next hop ${object}`;
  return route;
}

function nextHops(attributes: InPlace, family: Family): NextHop[] {
  const hopOf = (index: number, own: InPlace): NextHop => ({
    index,
    gateway: addressText(own.get(RTA.GATEWAY), family),
    encapsulation: own.get(RTA.ENCAP_TYPE)?.hostNumber(),
  });
  const list = attributes.get(RTA.MULTIPATH)?.bytes();
  if (list === undefined) return [hopOf(attributes.u32(RTA.OIF) ?? 0, attributes)];
  const hops = [];
  for (let start = 0; start + RTNEXTHOP_SIZE <= list.length; ) {
    const length = Math.max(RTNEXTHOP_SIZE, readU16(list, start));
    hops.push(hopOf(readU32(list, start + 4), attributesOf(list.subarray(start, start + length), RTNEXTHOP_SIZE)));
    start += aligned(length);
  }
  return hops;
}

function prefix(bytes: InPlace | undefined, length: number, family: Family): string {
  return `${addressText(bytes, family) ?? (family === 4 ? "0.0.0.0" : "::")}/${length}`;
}

/** struct fib_rule_hdr with its attributes. Undefined for a multicast routing rule. */
export function parseRoutingRule(message: Buffer): RoutingRule | undefined {
  const family = message.length < RTMSG_SIZE ? undefined : familyFromNumber(message[AT.family]);
  if (family === undefined) return undefined;
  const attributes = attributesOf(message, RTMSG_SIZE);
  const number = (type: number): number | undefined => attributes.u32(type);
  const selected = (type: number, lengthAt: number): string | undefined =>
    message[lengthAt] ? prefix(attributes.get(type), message.readUInt8(lengthAt), family) : undefined;
  const action = RULE_ACTIONS[message.readUInt8(AT.type)] ?? "refuse";
  const table = number(FRA.TABLE) ?? message.readUInt8(AT.table);
  const hasMark = attributes.get(FRA.FWMARK) || attributes.get(FRA.FWMASK);
  const ports = attributes.get(FRA.DPORT_RANGE)?.bytes();
  const portMask = attributes.get(FRA_DPORT_MASK);
  const masksPort = portMask?.length === 2 && portMask.number() !== 0xffff;
  const suppressed = number(FRA.SUPPRESS_PREFIXLEN);
  const unknown = firstUnknown(attributes, RULE_ATTRIBUTES);
  const other =
    OTHER_SELECTORS.find(([type]) => attributes.get(type))?.[1] ??
    (unknown === undefined ? undefined : `attribute ${unknown}`);
  const rule: RoutingRule = {
    family,
    priority: number(FRA.PRIORITY) ?? 0,
    action,
    target: action === "lookup" ? table : number(FRA.GOTO),
    invert: readU32(message, AT.flags) & FIB_RULE_INVERT ? true : undefined,
    from: selected(FRA.SRC, AT.sourceLength),
    to: selected(FRA.DST, AT.destinationLength),
    mark: hasMark ? { value: number(FRA.FWMARK) ?? 0, mask: number(FRA.FWMASK) ?? UNSET } : undefined,
    inputInterface: attributes.get(FRA.IIFNAME)?.text(),
    outputInterface: attributes.get(FRA.OIFNAME)?.text(),
    protocolNumber: attributes.get(FRA.IP_PROTO)?.number(),
    destinationPorts: ports?.length === 4 && !masksPort ? [readU16(ports, 0), readU16(ports, 2)] : undefined,
    suppressPrefixLength: suppressed === UNSET ? undefined : suppressed,
    otherSelector: message[AT.tos] ? "tos" : masksPort ? "dport" : other,
  };
  return withoutUndefined(rule);
}
