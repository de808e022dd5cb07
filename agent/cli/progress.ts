import { isatty } from "node:tty";

/** One line on a terminal, which each call replaces and the last erases. */
export function showProgress(done: number, total: number): void {
  if (isatty(2)) process.stderr.write(`\r\x1b[K${done < total ? `${done} of ${total} nodes read` : ""}`);
}
