import { isUtf8 } from "node:buffer";
import { createReadStream, readFileSync, readSync, statSync } from "node:fs";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { legacyHookDecode } from "@exodus/bytes/encoding-lite.js";
import { codeOf } from "../errors.ts";
import { ParseError } from "./parsed.ts";

/** Undefined once there are more than `maxBytes`. Pipes and devices have no size, so those are read up to the limit. */
export async function readBytes(path: string, maxBytes: number): Promise<Buffer | undefined> {
  const stats = statSync(path);
  // A round trip to the thread pool for each of 10,000 small files would cost more than parsing them.
  if (stats.isFile() && stats.size > 0) return stats.size > maxBytes ? undefined : readFileSync(path);
  const bytes = await buffer(createReadStream(path, { end: maxBytes }));
  return bytes.length > maxBytes ? undefined : bytes;
}

/** The same of standard input, which may be a socket, and so cannot be opened by a path. */
export async function readStandardInput(maxBytes: number): Promise<Buffer | undefined> {
  const chunks: Buffer[] = [];
  let total = 0;
  const chunk = Buffer.allocUnsafe(2 ** 16);
  while (total <= maxBytes) {
    try {
      // A worker thread's process.stdin is not the process's.
      const length = readSync(0, chunk);
      if (length === 0) return Buffer.concat(chunks);
      chunks.push(Buffer.from(chunk.subarray(0, length)));
      total += length;
    } catch (error) {
      if (codeOf(error) !== "EAGAIN") throw error;
      await sleep(10);
    }
  }
  return undefined;
}

/** UTF-8 or UTF-16, with or without a byte-order mark, else Windows-1252. Every line ends in a line feed alone. */
export function decodeText(bytes: Buffer): string {
  if (bytes[0] === 0x1f && bytes[1] === 0x8b) throw new ParseError("it is compressed: unpack it with gunzip first");
  const text = legacyHookDecode(bytes, encodingWithoutMark(bytes)).replace(/^\uFEFF+/, "");
  if (text.includes("\0")) throw new ParseError("it is not text in UTF-8 or UTF-16");
  return text.includes("\r") ? text.replace(/\r+\n?/g, "\n") : text;
}

/** The library needs this named. Those that guess it misread short files, or take 60 MB for their models. */
function encodingWithoutMark(bytes: Buffer): string {
  return ["utf-16be", "utf-16le"][bytes.subarray(0, 2).indexOf(0)] ?? (isUtf8(bytes) ? "utf-8" : "windows-1252");
}

/** Gives the line, counted from 1, that an offset falls on. */
export function lineFinder(text: string): (offset: number) => number {
  // Lines are mostly asked for in order, so it walks on from the last answer.
  let line = 1;
  let lineStart = 0;
  return (offset) => {
    while (offset < lineStart) {
      lineStart = lineStart < 2 ? 0 : text.lastIndexOf("\n", lineStart - 2) + 1;
      line--;
    }
    for (let end = text.indexOf("\n", lineStart); end >= 0 && end < offset; end = text.indexOf("\n", lineStart)) {
      lineStart = end + 1;
      line++;
    }
    return line;
  };
}
