import type { Writable } from "node:stream";
import pino from "pino";
import { withoutCredentials } from "./credentials.ts";
import { printableJson } from "./json.ts";
import type { LogOptions } from "./log-options.ts";
import { printable } from "./text.ts";

const MAX_BACKLOG_BYTES = 2 ** 20;

export type Logger = Pick<pino.Logger, "debug" | "info" | "warn" | "error">;

function asText(line: string): string {
  const { time, level, msg } = JSON.parse(line) as { time: string; level: string; msg: string };
  return `${time} ${level.toUpperCase().padEnd(5)} ${printable(msg.replace(/\s*\n\s*/g, " "))}\n`;
}

/** A message says everything in words. Its fields repeat the parts of it that a program may want, in JSON only. */
export function createLogger({ logLevel, logFormat }: LogOptions, stream: Writable = process.stderr): Logger {
  // A closed pipe or a full disk under the log is no reason to stop scanning.
  stream.on("error", () => {});
  const format = logFormat === "json" ? printableJson : asText;
  return pino(
    {
      level: logLevel,
      base: null,
      timestamp: pino.stdTimeFunctions.isoTime,
      serializers: { msg: withoutCredentials },
      formatters: { level: (level) => ({ level }) },
    },
    // Nor may lines pile up in memory behind a reader that has stalled.
    { write: (line) => stream.writableLength < MAX_BACKLOG_BYTES && stream.write(format(line)) },
  );
}

export interface FaultLog {
  fails(problem: string): void;
  holds(): void;
}

/** Logs a lasting fault when it begins or changes and when it ends, not each time that it is met. */
export function createFaultLog(log: Logger, recovery: string): FaultLog {
  let current: string | undefined;
  return {
    fails(problem: string): void {
      if (problem !== current) log.error(problem);
      current = problem;
    },
    holds(): void {
      if (current !== undefined) log.info(recovery);
      current = undefined;
    },
  };
}
