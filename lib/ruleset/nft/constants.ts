// The right-hand sides of nft expressions. How a word is read depends on the type of what it is compared with.
import { ADDRESS_BITS, parseAddress } from "../../ip/address.ts";
import type { Range } from "../../ip/ranges.ts";
import {
  ADDRESS_TYPES,
  ANY_VALUE,
  interfaceRange,
  type Names,
  namedValue,
  names,
  protocolNumber,
  STATES,
  STATUSES,
  TCP_FLAGS,
  Unsupported,
} from "../values.ts";
import { asList, asObject, bareElement, isList, type Json, tagged } from "./json.ts";

const NAMED = {
  number: names({}),
  port: names({}),
  state: STATES,
  status: STATUSES,
  tcpFlags: TCP_FLAGS,
  addressType: ADDRESS_TYPES,
  family: names({ ipv4: 4, ipv6: 6 }),
  etherType: names({ ip: 4, ip6: 6, arp: 0, vlan: 0x8100, "8021q": 0x8100, "8021ad": 0x88a8 }),
  linkType: names({ ether: 1, ppp: 512, ipip: 768, ipip6: 769, loopback: 772, sit: 776, ipgre: 778 }),
  group: names({ default: 0 }),
  priority: names({ none: 0, root: 0xffffffff }),
  direction: names({ original: 0, reply: 1 }),
} as const satisfies Record<string, Names>;

export type NftValueType = keyof typeof NAMED | "ipv4" | "ipv6" | "protocol" | "interface";

export const EVERYTHING = ANY_VALUE[0] as Range;

export function widthOf(type: NftValueType): number {
  return type === "ipv4" ? ADDRESS_BITS[4] : type === "ipv6" ? ADDRESS_BITS[6] : type === "port" ? 16 : 32;
}

function wordValue(word: string, type: NftValueType): bigint {
  if (type === "protocol") return protocolNumber(word);
  if (type === "interface") return interfaceRange(word, false)[0];
  const [, major, minor] = (type === "priority" && /^([\da-f]{1,4}):([\da-f]{1,4})$/.exec(word)) || [];
  if (major !== undefined) return (BigInt(`0x${major}`) << 16n) | BigInt(`0x${minor}`);
  if (type !== "ipv4" && type !== "ipv6") return namedValue(NAMED[type], word);
  const address = parseAddress(word);
  if (address === undefined) throw new Unsupported(word);
  return address.value;
}

/** A list, like `a | b`, is a set of flags. */
export function constantValue(value: Json | undefined, type: NftValueType): bigint {
  if (typeof value === "boolean") return BigInt(value);
  if (typeof value === "number" && Number.isSafeInteger(value)) return BigInt(value);
  if (typeof value === "string") return wordValue(value, type);
  const flags = isList(value) ? value : asObject(value)["|"];
  if (!isList(flags)) throw new Unsupported();
  return flags.reduce<bigint>((bits, flag) => bits | constantValue(flag, type), 0n);
}

export function constantRange(wrapped: Json | undefined, type: NftValueType): Range {
  const { value } = bareElement(wrapped);
  if (value === "*") return EVERYTHING;
  if (typeof value === "string" && type === "interface") {
    const isEscaped = value.endsWith("\\*");
    const isPrefix = !isEscaped && value.endsWith("*");
    return interfaceRange(isEscaped ? `${value.slice(0, -2)}*` : isPrefix ? value.slice(0, -1) : value, isPrefix);
  }
  const [kind, body] = typeof value === "object" && !isList(value) ? tagged(value) : [];
  if (kind === "range") return [constantValue(asList(body)[0], type), constantValue(asList(body)[1], type)];
  if (kind === "prefix") {
    const { addr, len } = asObject(body);
    const hostBits = BigInt(widthOf(type)) - constantValue(len, "number");
    if (hostBits < 0n || hostBits > 128n) throw new Unsupported();
    const [address, hostMask] = [constantValue(addr, type), (1n << hostBits) - 1n];
    return [address & ~hostMask, address | hostMask];
  }
  const single = constantValue(value, type);
  return [single, single];
}
