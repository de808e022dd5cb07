// A thread that waits for a FUSE daemon's answer cannot be killed, and keeps its whole process from ending. So a
// mount that may not answer is read by a child process, which we can stop waiting for.
import { fork } from "node:child_process";
import { readSync, writeSync } from "node:fs";
import type { Socket } from "node:net";
import { extname } from "node:path";
import { codeOf } from "../../lib/errors.ts";
import type { FileReply, FileRequest } from "./file-reader.ts";

/** Beside this module, in the source and in the bundle. */
const PROGRAM = new URL(`file-reader${extname(import.meta.url)}`, import.meta.url);
/** A pod with a small share of a core is slow to start a process. */
const START_DEADLINE_MS = 20_000;
const SHORTEST_NAP_MS = 0.05;
const LONGEST_NAP_MS = 5;

export interface ReaderProcess {
  /** Undefined if it has not answered in time. Throws if it cannot be started, or has ended. */
  ask(request: FileRequest, deadlineMs: number): FileReply | undefined;
  /** Does not wait for its end, which comes only when the kernel lets go of it. */
  kill(): void;
  hasEnded(): boolean;
}

export function startReaderProcess(): ReaderProcess {
  // It gets none of our standard streams: stuck, it would keep a pipe open, and whoever reads that would wait for ever.
  const child = fork(PROGRAM, [], { stdio: ["ignore", "ignore", "ignore", "pipe", "ipc"] });
  child.on("error", () => {});
  // The collectors read files synchronously, which takes the socket's descriptor. Node has no public name for it.
  const socket = child.stdio?.[3] as (Socket & { readonly _handle: { readonly fd: number } | null }) | undefined;
  const chunk = Buffer.allocUnsafe(2 ** 16);
  const neverSet = new Int32Array(new SharedArrayBuffer(4));
  let hasStarted = false;
  socket?.on("error", () => {});
  for (const handle of [child, child.channel, socket]) handle?.unref();

  /** Waits for it to end, so that it is not left for an init process to collect. */
  function finish(): void {
    child.ref();
    socket?.destroy();
  }
  process.once("beforeExit", finish);
  child.once("exit", () => process.off("beforeExit", finish));

  /** Adds up its naps, and reads no clock, so that time for which both processes were stopped does not count. */
  function receive(fd: number, deadlineMs: number): FileReply | undefined {
    const chunks: Buffer[] = [];
    for (let waited = 0; waited < deadlineMs; ) {
      const nap = Math.min(Math.max(waited, SHORTEST_NAP_MS), LONGEST_NAP_MS);
      Atomics.wait(neverSet, 0, 0, nap);
      waited += nap;
      try {
        for (;;) {
          const length = readSync(fd, chunk);
          if (length === 0) throw new Error("the process that reads files has ended");
          chunks.push(Buffer.from(chunk.subarray(0, length)));
          if (chunk[length - 1] === 0x0a) return JSON.parse(Buffer.concat(chunks).toString());
        }
      } catch (error) {
        if (codeOf(error) !== "EAGAIN") throw error;
      }
    }
    return undefined;
  }

  return {
    ask(request, deadlineMs) {
      const fd = child.pid === undefined ? undefined : socket?._handle?.fd;
      hasStarted ||= fd !== undefined && receive(fd, START_DEADLINE_MS) !== undefined;
      if (fd === undefined || !hasStarted) throw new Error("the process that reads files did not start");
      writeSync(fd, `${JSON.stringify(request)}\n`);
      return receive(fd, deadlineMs);
    },
    kill(): void {
      process.off("beforeExit", finish);
      child.kill("SIGKILL");
      socket?.destroy();
    },
    hasEnded: () => child.pid === undefined || child.exitCode !== null || child.signalCode !== null,
  };
}
