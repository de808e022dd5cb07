// Netlink requests that change something. Only the process in `plan`'s own namespace loads this.
import { aligned, readU16, writeU16 } from "../../../collectors/netlink/bytes.ts";
import type { InPlace } from "../../../collectors/netlink/in-place.ts";

export const ACKNOWLEDGE = 0x4;
export const CREATE = 0x400;
export const APPEND = 0x800;
export const NESTED = 0x8000;

/** In network byte order. */
export function numberBytes(value: number, size: 4 | 8 = 4): Buffer {
  const bytes = Buffer.alloc(8);
  bytes.writeBigUInt64BE(BigInt.asUintN(64, BigInt(value)));
  return bytes.subarray(8 - size);
}

/** An attribute with its header and padding, as it can be sent again. */
export function whole({ buffer, start, length }: InPlace): Buffer {
  return buffer.subarray(start - 4, start + aligned(length));
}

/** Changes an attribute's type and flags, where it lies. */
export function retype({ buffer, start }: InPlace, change: (type: number) => number): void {
  writeU16(buffer, change(readU16(buffer, start - 2)), start - 2);
}

/** The attributes but for those that the kernel lists and does not take. */
export function attributesBut(attributes: InPlace, types: readonly number[]): Buffer[] {
  const isKept = ({ buffer, start }: InPlace): boolean => !types.includes(readU16(buffer, start - 2) & 0x3fff);
  return attributes.items().filter(isKept).map(whole);
}
