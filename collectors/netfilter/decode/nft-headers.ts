// The fields of packet headers. The kernel knows only offsets, so the rule's earlier matches say which header is meant.
import type { JsonObject } from "../../../lib/ruleset/nft/json.ts";
import { type DataType, numberType, TYPES } from "./nft-constants.ts";

const PORTS = { sport: 16, dport: 16 };
const ICMP = { type: 8, code: 8, checksum: 16, id: 16, sequence: 16 };
const IP_START = { version: 4, hdrlength: 4, dscp: 6, ecn: 2, length: 16, id: 16, "frag-off": 16 };
const TCP_START = { ...PORTS, sequence: 32, ackseq: 32, doff: 4, reserved: 4 };

/** Each header's fields in their order, with their widths in bits. `th` is any transport header. */
const WIDTHS: Readonly<Record<string, Readonly<Record<string, number>>>> = {
  ether: { daddr: 48, saddr: 48, type: 16 },
  ip: { ...IP_START, ttl: 8, protocol: 8, checksum: 16, saddr: 32, daddr: 32 },
  ip6: { version: 4, dscp: 6, ecn: 2, flowlabel: 20, length: 16, nexthdr: 8, hoplimit: 8, saddr: 128, daddr: 128 },
  th: PORTS,
  tcp: { ...TCP_START, flags: 8, window: 16, checksum: 16, urgptr: 16 },
  udp: { ...PORTS, length: 16, checksum: 16 },
  udplite: { ...PORTS, csumcov: 16, checksum: 16 },
  sctp: { ...PORTS, vtag: 32, checksum: 32 },
  dccp: PORTS,
  icmp: ICMP,
  icmpv6: ICMP,
  igmp: { type: 8, mrt: 8, checksum: 16, group: 32 },
  ah: { nexthdr: 8, hdrlength: 8, reserved: 16, spi: 32, sequence: 32 },
  esp: { spi: 32, sequence: 32 },
};

/** Every other field is a number. */
const FIELD_TYPES: Readonly<Record<string, DataType>> = {
  "ether type": TYPES.etherType,
  "tcp flags": TYPES.tcpFlags,
  ether: TYPES.ether,
  ip: TYPES.ipv4,
  ip6: TYPES.ipv6,
  protocol: TYPES.protocol,
  nexthdr: TYPES.protocol,
  dscp: TYPES.dscp,
  ecn: TYPES.ecn,
};

/** A stretch of a header, in bits. */
export interface HeaderPlace {
  readonly header: string;
  readonly offset: number;
  readonly width: number;
}

export interface HeaderField extends HeaderPlace {
  readonly json: JsonObject;
  readonly type: DataType;
}

function layoutOf(header: string, widths: Readonly<Record<string, number>>): HeaderField[] {
  let end = 0;
  return Object.entries(widths).map(([field, width]) => {
    const named = FIELD_TYPES[`${header} ${field}`] ?? FIELD_TYPES[field.endsWith("addr") ? header : field];
    const type = named ?? numberType(Math.ceil(width / 8));
    end += width;
    return { header, offset: end - width, width, json: { payload: { protocol: header, field } }, type };
  });
}

const LAYOUTS = new Map(Object.entries(WIDTHS).map(([header, widths]) => [header, layoutOf(header, widths)]));

export const isHeader = (name: string): boolean => LAYOUTS.has(name);

/** The fields that overlap a place. Empty if it goes past the last one. */
export function fieldsAt({ header, offset, width }: HeaderPlace): HeaderField[] {
  const end = offset + width;
  const fields = LAYOUTS.get(header)?.filter((one) => one.offset < end && one.offset + one.width > offset) ?? [];
  const last = fields.at(-1);
  return last !== undefined && last.offset + last.width >= end ? fields : [];
}

/** How many bits of the place come after the field. Negative where the place ends within the field. */
export const bitsAfter = (field: HeaderPlace, place: HeaderPlace): bigint =>
  BigInt(place.offset + place.width - field.offset - field.width);

/** The field's share of a number that stands for the whole place. */
export const shareOf = (value: bigint, field: HeaderPlace, place: HeaderPlace): bigint =>
  BigInt.asUintN(field.width, value >> bitsAfter(field, place));

/** The field that has exactly these bits of the place. */
export function fieldWithBits(bits: bigint, place: HeaderPlace): HeaderField | undefined {
  return fieldsAt(place).find((field) => {
    const after = bitsAfter(field, place);
    return after >= 0n && bits === BigInt.asUintN(field.width, -1n) << after;
  });
}
