// Netlink messages as text that a snapshot can hold.
import { deflateSync, inflateSync } from "node:zlib";
import { InPlace } from "../netlink/in-place.ts";

const LENGTH_SIZE = 4;
const MOST_BYTES = 1 << 30;

export interface Message {
  /** The low byte of its netlink type. */
  readonly type: number;
  readonly attributes: InPlace;
}

export interface MessagePacker {
  add(type: number, attributes: Buffer): void;
  /** Deflated, in base64. */
  text(): string;
}

export function createPacker(): MessagePacker {
  let [packed, used] = [Buffer.allocUnsafe(2 ** 16), 0];
  return {
    add(type, attributes): void {
      const end = used + 1 + LENGTH_SIZE + attributes.length;
      if (end > packed.length) packed = Buffer.concat([packed], 2 * end);
      packed[used] = type;
      attributes.copy(packed, packed.writeUInt32BE(attributes.length, used + 1));
      used = end;
    },
    text: () => deflateSync(packed.subarray(0, used), { level: 1 }).toString("base64"),
  };
}

/** Throws if the text is damaged. */
export function unpackMessages(text: string): Message[] {
  const packed = inflateSync(Buffer.from(text, "base64"), { maxOutputLength: MOST_BYTES });
  const messages: Message[] = [];
  for (let at = 0; at < packed.length; ) {
    const start = at + 1 + LENGTH_SIZE;
    const end = Math.min(start + packed.readUInt32BE(at + 1), packed.length);
    messages.push({ type: packed[at] ?? 0, attributes: new InPlace(packed, start, end) });
    at = end;
  }
  return messages;
}
