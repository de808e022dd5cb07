// Which first packets of a connection an OpenFlow entry matches.
import type { Family } from "../../../lib/ip/address.ts";
import { parseCidr } from "../../../lib/ip/cidr.ts";
import { PROTOCOL_NUMBERS, PROTOCOLS } from "../../../lib/ip/protocol.ts";
import { only, type Ranges, span } from "../../../lib/ip/ranges.ts";
import type { Field } from "../../../lib/ruleset/model.ts";
import type { FlowEntry } from "./flow-text.ts";

/** What is the same for all the packets that are looked up together. */
export interface Frame {
  readonly family: Family;
  readonly protocol: bigint;
  /** A port's number, or `LOCAL`. */
  readonly inPort: string;
  /** The bridge's own address. Undefined once an action has changed the frame's. */
  readonly mac: string | undefined;
  /** The flags that `ct_state` sees. */
  readonly connection: readonly string[];
}

/** The port comes first, since it tells most entries apart. */
export const KEY_FIELDS: readonly Field[] = ["destinationPort", "destination", "source", "sourcePort", "mark"];
const ANYTHING = span(0n, (1n << 128n) - 1n);

const FIELDS: ReadonlyMap<string, Field> = new Map([
  ["tp_dst", "destinationPort"],
  ["tp_src", "sourcePort"],
  ["nw_dst", "destination"],
  ["nw_src", "source"],
  ["ipv6_dst", "destination"],
  ["ipv6_src", "source"],
  ["pkt_mark", "mark"],
]);
const OTHER_PROTOCOLS = new Set(["arp", "rarp", "icmp", "icmp6", "igmp", "mpls", "mplsm"]);
const NUMBER = /^(0x[\da-f]+|\d+)(?:\/(0x[\da-f]+|\d+))?$/;

/** Undefined for a mask with holes in it. */
function valuesOf(field: Field, text: string): Ranges | undefined {
  if (field === "destination" || field === "source") {
    const network = parseCidr(text);
    return network && [network.range];
  }
  const [, value, mask] = NUMBER.exec(text) ?? [];
  if (value === undefined) return undefined;
  if (mask === undefined) return only(BigInt(value));
  const free = (field === "mark" ? 0xffffffffn : 0xffffn) & ~BigInt(mask);
  return (free & (free + 1n)) === 0n ? span(BigInt(value) & ~free, BigInt(value) | free) : undefined;
}

function matchesConnection(text: string, flags: readonly string[]): boolean {
  // With every flag given, Open vSwitch prints only those that are set.
  if (!/^[+-]/.test(text)) return text.split("|").sort().join() === (flags.toSorted().join() || "0");
  return [...text.matchAll(/([+-])(\w+)/g)].every(([, sign, flag = ""]) => flags.includes(flag) === (sign === "+"));
}

/** A frame from a neighbour is for the bridge's address, and one from the node is from it. The other end is not known. */
function matchesMac(name: string, text: string, { inPort, mac }: Frame): boolean | undefined {
  if (mac === undefined) return undefined;
  const isOurs = (name === "dl_src") === (inPort === "LOCAL");
  if (!isOurs) return text === mac ? false : undefined;
  const [value = 0n, mask = -1n] = text.split("/").map(macValue);
  return (macValue(mac) & mask) === (value & mask);
}

function macValue(text: string): bigint {
  return BigInt(`0x0${text.replace(/[^\da-f]/gi, "")}`);
}

/** Undefined if that cannot be told. */
function holds(name: string, text: string, frame: Frame): boolean | undefined {
  const { family, protocol } = frame;
  const transport = PROTOCOLS.find((known) => name === known || name === `${known}6`);
  if (transport) return BigInt(PROTOCOL_NUMBERS[transport]) === protocol && name.endsWith("6") === (family === 6);
  if (OTHER_PROTOCOLS.has(name)) return false;
  // These are zero for a new connection. An action that would set one is not followed.
  if (/^(ct_mark|ct_label|x{0,2}reg\d+|metadata)$/.test(name)) return /^(0x)?0+(\/|$)/.test(text);
  switch (name) {
    case "ip":
    case "ipv6":
      return (name === "ip") === (family === 4);
    case "dl_type":
      return Number(text) === (family === 4 ? 0x800 : 0x86dd);
    case "nw_proto":
      return Number(text) === Number(protocol);
    case "in_port":
      return text === frame.inPort;
    case "nw_frag":
      return text === "no" || text === "not_later";
    case "ct_state":
      return matchesConnection(text, frame.connection);
    case "dl_src":
    case "dl_dst":
      return matchesMac(name, text, frame);
    default:
      return undefined;
  }
}

export interface FlowMatch {
  /** One set for each of KEY_FIELDS. */
  readonly keys: readonly Ranges[];
  /** A field that may or may not match. */
  readonly unknown: string | undefined;
}

/** Undefined if it matches no packet in such a frame. */
export function matchOf({ matches }: FlowEntry, frame: Frame): FlowMatch | undefined {
  const keys = KEY_FIELDS.map(() => ANYTHING);
  let unknown: string | undefined;
  for (const [name, text] of matches) {
    const field = FIELDS.get(name);
    const result = field === undefined ? holds(name, text, frame) : valuesOf(field, text);
    if (result === false) return undefined;
    if (result === undefined) unknown ??= text === "" ? name : `${name}=${text}`;
    else if (field !== undefined && result !== true) keys[KEY_FIELDS.indexOf(field)] = result;
  }
  return { keys, unknown };
}
