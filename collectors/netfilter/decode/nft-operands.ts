// What the expressions that load a value put in a register. Numbers are from nf_tables.h.
import type { Json, JsonObject } from "../../../lib/ruleset/nft/json.ts";
import type { InPlace } from "../../netlink/in-place.ts";
import { numberIn } from "./expressions.ts";
import { type DataType, type InterfaceNames, indexType, numberType, TYPES } from "./nft-constants.ts";
import { fieldsAt, type HeaderPlace } from "./nft-headers.ts";
import { flagNames, Undecodable } from "./values.ts";

export interface Operand {
  readonly json: Json;
  readonly type: DataType;
  /** The bytes of a known header that it holds, be they a field, a part of one or several. */
  readonly place?: HeaderPlace | undefined;
  /** The place is not one whole field. */
  readonly isRaw?: boolean;
  /** It is a field of a few bits, which lies this far from the register's lowest bit. */
  readonly field?: { readonly type: DataType; readonly shift: bigint } | undefined;
  /** It is `(of & mask) ^ xor`. */
  readonly bitwise?: { readonly of: Operand; readonly mask: InPlace; readonly xor: InPlace };
}

/** What a load needs of its rule. The headers are those that the table or earlier matches have established. */
export interface LoadContext {
  readonly headers: { link?: string | undefined; network?: string | undefined; transport?: string | undefined };
  readonly interfaceName: InterfaceNames;
}

/** A type of `"index"` is that of an interface's index. */
type Keys = Readonly<Record<number, readonly [key: string, type: DataType | "index", family?: string]>>;
const { byte, port, hostShort, hostNumber, hostLong, ipv4, ipv6, name } = TYPES;

// biome-ignore format: a table
const META_KEYS: Keys = [
  ["length", hostNumber], ["protocol", TYPES.etherType], ["priority", TYPES.priority], ["mark", hostNumber],
  ["iif", "index"], ["oif", "index"], ["iifname", name], ["oifname", name],
  ["iiftype", TYPES.linkType], ["oiftype", TYPES.linkType], ["skuid", hostNumber], ["skgid", hostNumber],
  ["nftrace", byte], ["rtclassid", hostNumber], ["secmark", hostNumber], ["nfproto", TYPES.family],
  ["l4proto", TYPES.protocol], ["ibrname", name], ["obrname", name], ["pkttype", TYPES.packetType],
  ["cpu", hostNumber], ["iifgroup", hostNumber], ["oifgroup", hostNumber], ["cgroup", hostNumber],
  ["random", numberType(4)], ["ipsec", TYPES.boolean], ["iifkind", name], ["oifkind", name],
  ["ibrpvid", hostShort], ["ibrvproto", TYPES.etherType], ["time", TYPES.date], ["day", TYPES.day],
  ["hour", TYPES.hour], ["sdif", "index"], ["sdifname", name], ["broute", byte],
];

// biome-ignore format: a table
const CT_KEYS: Keys = [
  ["state", TYPES.state], ["direction", TYPES.direction], ["status", TYPES.status], ["mark", hostNumber],
  ["secmark", hostNumber], ["expiration", TYPES.duration], ["helper", name], ["l3proto", TYPES.family],
  ["saddr", ipv6], ["daddr", ipv6], ["protocol", TYPES.protocol], ["proto-src", port],
  ["proto-dst", port], ["label", TYPES.labels], ["packets", hostLong], ["bytes", hostLong],
  ["avgpkt", hostLong], ["zone", hostShort], ["event", hostNumber], ["saddr", ipv4, "ip"],
  ["daddr", ipv4, "ip"], ["saddr", ipv6, "ip6"], ["daddr", ipv6, "ip6"], ["id", numberType(4)],
];
/** The older keys for a connection's addresses leave the family to the rule. These are the same with a family. */
const CT_KEYS_BY_FAMILY: Readonly<Record<string, number>> = { "8 ip": 19, "9 ip": 20, "8 ip6": 21, "9 ip6": 22 };

// biome-ignore format: a table
const OTHER_KEYS = {
  rt: [["classid", hostNumber], ["nexthop", ipv4, "ip"], ["nexthop", ipv6, "ip6"], ["mtu", hostShort], ["ipsec", TYPES.boolean]],
  socket: [["transparent", byte], ["mark", hostNumber], ["wildcard", byte], ["cgroupv2", hostLong]],
  ipsec: { 1: ["daddr", ipv4, "ip"], 2: ["daddr", ipv6, "ip6"], 3: ["saddr", ipv4, "ip"], 4: ["saddr", ipv6, "ip6"],
    5: ["reqid", hostNumber], 6: ["spi", numberType(4)] },
} as const satisfies Record<string, Keys>;

/** By the `exthdr` expression's operation: what it looks for in the packet, and the names of their types. */
// biome-ignore format: a table
const OPTIONS: readonly (readonly [kind: string, names: Readonly<Record<number, string>>])[] = [
  ["exthdr", { 0: "hbh", 43: "rt", 44: "frag", 60: "dst", 135: "mh" }],
  ["tcp option", { 0: "eol", 1: "nop", 2: "maxseg", 3: "window", 4: "sack-perm", 5: "sack", 8: "timestamp",
    19: "md5sig", 30: "mptcp", 34: "fastopen" }],
  ["ip option", { 7: "rr", 131: "lsrr", 137: "ssrr", 148: "ra" }],
  ["sctp chunk", ["data", "init", "init-ack", "sack", "heartbeat", "heartbeat-ack", "abort", "shutdown",
    "shutdown-ack", "error", "cookie-echo", "cookie-ack", "ecne", "cwr", "shutdown-complete"]],
  ["dccp option", {}],
];
/** By a TCP option's name, if that matters, and the field's offset and length. */
// biome-ignore format: a table
const TCP_OPTION_FIELDS: Readonly<Record<string, string>> = {
  "0 1": "kind", "1 1": "length", "maxseg 2 2": "size", "window 2 1": "count", "timestamp 2 4": "tsval", "timestamp 6 4": "tsecr",
};

/** No load is longer than all the registers together. */
const MOST_BYTES = 64;

export function lengthIn(data: InPlace, type: number): number {
  const length = numberIn(data, type);
  if (length === 0 || length > MOST_BYTES) throw new Undecodable();
  return length;
}

export const unreadOperand = (what: Json): Operand => ({ json: { unread: what }, type: numberType(4) });

function keyed(kind: string, keys: Keys, number: number, context: LoadContext, dir?: string): Operand {
  const [key, type, family] = keys[number] ?? [];
  if (type === undefined) return unreadOperand(`${kind} key ${number}`);
  const body = dir || family ? { ...(dir && { dir }), ...(family && { family }), key } : { key };
  return { json: { [kind]: body }, type: type === "index" ? indexType(context.interfaceName) : type };
}

function connection(data: InPlace, context: LoadContext): Operand {
  const [key, direction] = [numberIn(data, 2), data.get(3)?.number() ?? -1];
  const number = CT_KEYS_BY_FAMILY[`${key} ${context.headers.network}`] ?? key;
  return keyed("ct", CT_KEYS, number, context, ["original", "reply"][direction]);
}

function payload(data: InPlace, { headers: { link, network, transport = "th" } }: LoadContext): Operand {
  const [base, offset, width] = [numberIn(data, 2), numberIn(data, 3) * 8, lengthIn(data, 4) * 8];
  const header = base === 1 ? network : base === 2 ? transport : base === 0 ? link : undefined;
  const place = header === undefined ? undefined : { header, offset, width };
  const [field] = place ? fieldsAt(place) : [];
  if (field?.offset === offset && field.width === width) return { json: field.json, type: field.type, place };
  const raw = { base: ["ll", "nh", "th", "ih"][base] ?? base, offset, len: width };
  return { json: { payload: raw }, type: numberType(width / 8), place, isRaw: true };
}

/** An extension header, an option or a chunk: whether the packet has it, or a field of it. */
function option(data: InPlace): Operand {
  const [kind, names] = OPTIONS[data.get(6)?.number() ?? 0] ?? [];
  if (kind === undefined) return unreadOperand("an option");
  const [type, offset, length] = [numberIn(data, 2), data.get(3)?.number() ?? 0, data.get(4)?.number() ?? 0];
  const name = names?.[type] ?? `${type}`;
  if (length === 0 || (data.get(5)?.number() ?? 0) & 1) return { json: { [kind]: { name } }, type: TYPES.boolean };
  const known = TCP_OPTION_FIELDS[`${offset} ${length}`] ?? TCP_OPTION_FIELDS[`${name} ${offset} ${length}`];
  const field = (kind === "tcp option" ? known : undefined) ?? `@${offset * 8},${length * 8}`;
  return { json: { [kind]: { name, field } }, type: numberType(lengthIn(data, 4)) };
}

const FIB_FLAGS = ["saddr", "daddr", "mark", "iif", "oif"];

function route(data: InPlace, { interfaceName }: LoadContext): Operand {
  const [result, bits] = [[undefined, "oif", "oifname", "type"][numberIn(data, 2)], numberIn(data, 3)];
  const asksPresence = bits >> FIB_FLAGS.length !== 0;
  if (result === undefined || (result === "type" && asksPresence)) return unreadOperand("fib");
  const json = { fib: { result, flags: flagNames(bits, FIB_FLAGS) } };
  if (asksPresence || result !== "oif")
    return { json, type: asksPresence ? TYPES.boolean : result === "type" ? TYPES.addressType : name };
  const index = indexType(interfaceName);
  return { json, type: { ...index, read: (value) => value.number() !== 0 && index.read(value) } };
}

/** A number below a modulus, with an offset added. */
export function drawn(kind: string, body: JsonObject, data: InPlace, modulus: number, offset: number): Operand {
  const json = { [kind]: { ...body, mod: numberIn(data, modulus), offset: data.get(offset)?.number() ?? 0 } };
  return { json, type: hostNumber };
}

interface Load {
  operand(data: InPlace, context: LoadContext): Operand;
  /** The attribute that names the register which it loads. */
  readonly into?: number;
  /** The attribute that names a register whose value it stores instead. */
  readonly from?: number;
}

/** By the expression's name. Unless it says otherwise, attribute 1 names the register. */
export const LOADS: ReadonlyMap<string, Load> = new Map(
  Object.entries<Load>({
    meta: { operand: (data, context) => keyed("meta", META_KEYS, numberIn(data, 2), context), from: 3 },
    ct: { operand: connection, from: 4 },
    payload: { operand: payload, from: 5 },
    exthdr: { operand: option, from: 7 },
    fib: { operand: route },
    rt: { operand: (data, context) => keyed("rt", OTHER_KEYS.rt, numberIn(data, 2), context) },
    socket: { operand: (data, context) => keyed("socket", OTHER_KEYS.socket, numberIn(data, 1), context), into: 2 },
    xfrm: {
      operand: (data, context) =>
        keyed("ipsec", OTHER_KEYS.ipsec, numberIn(data, 2), context, numberIn(data, 3) === 0 ? "in" : "out"),
    },
    osf: { operand: (data) => ({ json: { osf: { key: data.get(3)?.number() ? "version" : "name" } }, type: name }) },
    numgen: { operand: (data) => drawn("numgen", { mode: numberIn(data, 3) === 0 ? "inc" : "random" }, data, 2, 4) },
    tunnel: { operand: () => unreadOperand("a tunnel key"), into: 2 },
  }),
);
