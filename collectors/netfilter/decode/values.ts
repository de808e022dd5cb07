// Values in the kernel's rules, as the rule tools write them.
import { addressFromBytes, formatAddress } from "../../../lib/ip/address.ts";
import type { InPlace } from "../../netlink/in-place.ts";

/** A rule or a set holds something that is not decoded. */
export class Undecodable extends Error {}

export function required<T>(value: T | undefined): T {
  if (value === undefined) throw new Undecodable();
  return value;
}

const PROTOCOL_NAMES: Readonly<Record<number, string>> = {
  1: "icmp",
  2: "igmp",
  4: "ipencap",
  6: "tcp",
  17: "udp",
  33: "dccp",
  41: "ipv6",
  47: "gre",
  50: "esp",
  51: "ah",
  58: "ipv6-icmp",
  132: "sctp",
  136: "udplite",
};

export function protocolText(protocol: number): string {
  return PROTOCOL_NAMES[protocol] ?? `${protocol}`;
}

export function addressText(value: InPlace): string {
  const { buffer, start } = value;
  if (value.length === 4) return `${buffer[start]}.${buffer[start + 1]}.${buffer[start + 2]}.${buffer[start + 3]}`;
  return formatAddress(addressFromBytes(value.bytes()));
}

/** Undefined for a mask that is no prefix. */
export function prefixLengthOf(mask: Uint8Array): number | undefined {
  let length = 0;
  for (let at = 0; at < mask.length; at++) {
    const byte = mask[at] as number;
    if (byte === 0) continue;
    const ones = Math.clz32(~(byte << 24));
    if (length !== at * 8 || ((byte << ones) & 0xff) !== 0) return undefined;
    length += ones;
  }
  return length;
}

/** The names of the bits that are set. `names` starts with the lowest bit. */
export function flagNames(flags: number, names: readonly string[]): string[] {
  return names.filter((_, bit) => flags & (1 << bit));
}

/** nft keeps its own notes with a rule, a set or an element, each as a type, a length and a value. */
export function noteIn(userData: InPlace | undefined, type: number): InPlace | undefined {
  for (let at = 0; userData !== undefined && at + 2 <= userData.length; ) {
    const length = userData.slice(at + 1, 1).number();
    if (userData.slice(at, 1).number() === type) return userData.slice(at + 2, length);
    at += 2 + length;
  }
  return undefined;
}

export const commentIn = (userData: InPlace | undefined): string | undefined => noteIn(userData, 0)?.text();

/** Undefined if it is undecodable. */
export function attemptDecoding<T>(decode: () => T): T | undefined {
  try {
    return decode();
  } catch (error) {
    if (error instanceof Undecodable) return undefined;
    throw error;
  }
}
