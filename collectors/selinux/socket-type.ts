import { readlinkSync } from "node:fs";
import { attempt } from "../../lib/attempt.ts";
import type { Libc } from "../node/libc.ts";
import { parseLabel } from "./label.ts";

const value = Buffer.alloc(8192);

/** A socket's own type, from the link /proc/PID/fd/N. Under socket activation it is not its holder's. */
export function readSocketType(libc: Libc, link: string, inode: number): string | undefined {
  const getxattr = libc.func("intptr_t getxattr(const char *, const char *, void *, size_t)");
  const length = getxattr(link, "security.selinux", value, value.length);
  if (length <= 0) return undefined;
  // The descriptor may have been closed and used again since the holder was found.
  if (attempt(() => readlinkSync(link)) !== `socket:[${inode}]`) return undefined;
  return parseLabel(value.toString("utf8", 0, length)).selinuxType;
}
