// The program that `plan` starts in a new network namespace. It is the only part of portscope that writes rules.
import { readlinkSync } from "node:fs";
import { networkInterfaces } from "node:os";
import { json } from "node:stream/consumers";
import { messageOf } from "../../../lib/errors.ts";
import type { RehearsalReply, RehearsalRequest } from "./protocol.ts";
import { rehearse } from "./rehearse.ts";

/** It takes nobody's word for where it runs. In a new namespace not even loopback is up. */
function isInNewNamespace(outside: string): boolean {
  const own = readlinkSync("/proc/self/ns/net");
  return outside.startsWith("net:") && own !== outside && Object.keys(networkInterfaces()).length === 0;
}

async function answer(): Promise<RehearsalReply> {
  try {
    const request = (await json(process.stdin)) as RehearsalRequest;
    if (!isInNewNamespace(request.outside))
      throw new Error("unshare made no new network namespace, so nothing was loaded");
    return await rehearse(request);
  } catch (error) {
    return { unknown: messageOf(error).replace(/\.?$/, ".") };
  }
}

void answer().then((reply) => process.stdout.write(JSON.stringify(reply)));
