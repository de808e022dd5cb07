// What the expressions that only load a value put in a register, in the words of `nft -j`.
import type { Json } from "../../../lib/ruleset/nft/json.ts";
import type { InPlace } from "../../netlink/in-place.ts";
import { CT, HEADERS, META, numberIn, PAYLOAD } from "./expressions.ts";
import { type DataType, TYPES } from "./nft-constants.ts";
import { flagNames, required, Undecodable } from "./values.ts";

export interface Operand {
  readonly json: Json;
  readonly type: DataType;
  /** Less than the type's size, where only the first bytes of an address were loaded. */
  readonly length?: number;
}

/** The headers that a rule's earlier matches, or its table, have established. */
export interface KnownHeaders {
  network: string | undefined;
  transport: string | undefined;
}

type Key = readonly [name: string, type: DataType];

const META_KEYS: Readonly<Record<number, Key>> = {
  1: ["protocol", TYPES.etherType],
  3: ["mark", TYPES.hostNumber],
  6: ["iifname", TYPES.interfaceName],
  7: ["oifname", TYPES.interfaceName],
  10: ["skuid", TYPES.hostNumber],
  11: ["skgid", TYPES.hostNumber],
  15: ["nfproto", TYPES.family],
  16: ["l4proto", TYPES.protocol],
  19: ["pkttype", TYPES.packetType],
  21: ["iifgroup", TYPES.hostNumber],
  22: ["oifgroup", TYPES.hostNumber],
};
const META_INDEXES: Readonly<Record<number, string>> = { 4: "iif", 5: "oif" };

const CT_KEYS: Readonly<Record<number, readonly [...Key, family?: string]>> = {
  0: ["state", TYPES.state],
  2: ["status", TYPES.status],
  3: ["mark", TYPES.hostNumber],
  10: ["protocol", TYPES.protocol],
  11: ["proto-src", TYPES.port],
  12: ["proto-dst", TYPES.port],
  19: ["saddr", TYPES.ipv4, "ip"],
  20: ["daddr", TYPES.ipv4, "ip"],
  21: ["saddr", TYPES.ipv6, "ip6"],
  22: ["daddr", TYPES.ipv6, "ip6"],
};

const PORTS = { 0: ["sport", TYPES.port], 2: ["dport", TYPES.port] } as const;
const ICMP = { 0: ["type", TYPES.byte], 1: ["code", TYPES.byte] } as const;
/** By header and offset. `th` is any transport header. */
const HEADER_FIELDS: Readonly<Record<string, Readonly<Record<number, Key>>>> = {
  ip: { 8: ["ttl", TYPES.byte], 9: ["protocol", TYPES.protocol], 12: ["saddr", TYPES.ipv4], 16: ["daddr", TYPES.ipv4] },
  ip6: {
    6: ["nexthdr", TYPES.protocol],
    7: ["hoplimit", TYPES.byte],
    8: ["saddr", TYPES.ipv6],
    24: ["daddr", TYPES.ipv6],
  },
  tcp: { ...PORTS, 13: ["flags", TYPES.byte] },
  udp: PORTS,
  sctp: PORTS,
  th: PORTS,
  icmp: ICMP,
  icmpv6: ICMP,
};

const FIB = { RESULT: 2, FLAGS: 3 } as const;
const FIB_FLAGS = ["saddr", "daddr", "mark", "iif", "oif"];
const FIB_ADDRESS_TYPE = 3;
const PRESENCE: DataType = { size: 4, read: (value) => value.number() !== 0 };
const NUMGEN = { MODULUS: 2, TYPE: 3, OFFSET: 4 } as const;

/** `nameOf` gives an interface's name by its index. */
export function metaOperand(data: InPlace, nameOf: (index: number) => string | undefined): Operand {
  const number = numberIn(data, META.KEY);
  const index: DataType = { size: 4, read: (value) => required(nameOf(value.hostNumber())) };
  const [key, type] = META_KEYS[number] ?? [required(META_INDEXES[number]), index];
  return { json: { meta: { key } }, type };
}

export function connectionOperand(data: InPlace): Operand {
  const [key, type, family] = required(CT_KEYS[numberIn(data, CT.KEY)]);
  const direction = data.get(CT.DIRECTION)?.number();
  return {
    json: { ct: { key, family, dir: direction === undefined ? undefined : ["original", "reply"][direction] } },
    type,
  };
}

export function payloadOperand(data: InPlace, { network, transport = "th" }: KnownHeaders): Operand {
  const [base, length] = [numberIn(data, PAYLOAD.BASE), numberIn(data, PAYLOAD.LENGTH)];
  const protocol = required(base === HEADERS.NETWORK ? network : base === HEADERS.TRANSPORT ? transport : undefined);
  const [field, type] = required(HEADER_FIELDS[protocol]?.[numberIn(data, PAYLOAD.OFFSET)]);
  if (length > type.size || (length < type.size && !type.isAddress)) throw new Undecodable();
  return { json: { payload: { protocol, field } }, type, length };
}

/** Of an interface that a route leads to, only whether there is one can be decoded. */
export function fibOperand(data: InPlace): Operand {
  const [bits, isType] = [numberIn(data, FIB.FLAGS), numberIn(data, FIB.RESULT) === FIB_ADDRESS_TYPE];
  const asksPresence = bits >> FIB_FLAGS.length !== 0;
  if (isType && asksPresence) throw new Undecodable();
  const json = { fib: { result: isType ? "type" : "oif", flags: flagNames(bits, FIB_FLAGS) } };
  if (isType) return { json, type: TYPES.addressType };
  return {
    json,
    type: asksPresence ? PRESENCE : { size: 4, read: (value) => required(value.number() === 0 ? false : undefined) },
  };
}

export function numberOperand(data: InPlace): Operand {
  const mode = numberIn(data, NUMGEN.TYPE) === 0 ? "inc" : "random";
  const numgen = { mode, mod: numberIn(data, NUMGEN.MODULUS), offset: data.get(NUMGEN.OFFSET)?.number() ?? 0 };
  return { json: { numgen }, type: TYPES.hostNumber };
}
