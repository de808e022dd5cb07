import { aligned, writeU16 } from "./bytes.ts";

const HEADER_SIZE = 4;

/** An attribute for a request. Text is sent with a NUL after it. */
export function packAttribute(type: number, content: Buffer | string): Buffer {
  const value = typeof content === "string" ? Buffer.from(`${content}\0`) : content;
  const packed = Buffer.allocUnsafe(aligned(HEADER_SIZE + value.length)).fill(0);
  writeU16(packed, HEADER_SIZE + value.length, 0);
  writeU16(packed, type, 2);
  packed.set(value, HEADER_SIZE);
  return packed;
}
