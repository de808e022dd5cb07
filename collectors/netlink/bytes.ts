import { endianness } from "node:os";

// Netlink's headers, and most of its numbers, are in the machine's own byte order.
export const IS_LITTLE_ENDIAN = endianness() === "LE";

export function readU16(buffer: Buffer, offset = 0): number {
  return IS_LITTLE_ENDIAN ? buffer.readUInt16LE(offset) : buffer.readUInt16BE(offset);
}

export function readU32(buffer: Buffer, offset = 0): number {
  return IS_LITTLE_ENDIAN ? buffer.readUInt32LE(offset) : buffer.readUInt32BE(offset);
}

export function writeU16(buffer: Buffer, value: number, offset: number): void {
  if (IS_LITTLE_ENDIAN) buffer.writeUInt16LE(value, offset);
  else buffer.writeUInt16BE(value, offset);
}

export function writeU32(buffer: Buffer, value: number, offset: number): void {
  if (IS_LITTLE_ENDIAN) buffer.writeUInt32LE(value, offset);
  else buffer.writeUInt32BE(value, offset);
}

export function writeU64(buffer: Buffer, value: bigint, offset: number): void {
  if (IS_LITTLE_ENDIAN) buffer.writeBigUInt64LE(value, offset);
  else buffer.writeBigUInt64BE(value, offset);
}

/** Messages and attributes start at multiples of four. */
export function aligned(length: number): number {
  return (length + 3) & ~3;
}
