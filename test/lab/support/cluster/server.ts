import { eventually } from "../../../support/eventually.ts";

/** Starts a program on `host` and waits until `ready` stops throwing. A failure shows the end of its log. */
export async function startServer(host, argv, ready, options = {}) {
  const running = host.start(argv, options);
  const hasExited = () => running.child.exitCode !== null || running.child.signalCode !== null;
  try {
    await eventually(() => hasExited() || ready(running), 180);
    if (hasExited()) throw new Error("it exited");
  } catch (error) {
    await running.stop("SIGKILL");
    throw new Error(`${argv[0]} did not start: ${error.message}\n${running.stderr.slice(-3000)}`);
  }
  return running;
}
