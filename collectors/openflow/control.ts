// ovs-vswitchd's control socket, which `ovs-appctl` uses. It answers in text, so the image needs no Open vSwitch tools.

import { connect } from "node:net";
import { attempt } from "../../lib/attempt.ts";

const PATIENCE_SECONDS = 10;
/** 10,000 Services take about 6 MB. */
const MAX_MEBIBYTES = 64;
const CLOSING_BRACE = 0x7d;

/** The socket would also take commands that change the switch. These are the only ones that we send. */
type Command = readonly ["dpif/show"] | readonly ["bridge/dump-flows", bridge: string];

/** Nothing marks the end of a JSON-RPC reply, so it is undefined until the bytes are a whole object. */
function replyIn(chunks: readonly Buffer[]): { result?: unknown; error?: unknown } | undefined {
  if (chunks.at(-1)?.at(-1) !== CLOSING_BRACE) return undefined;
  return attempt(() => JSON.parse(Buffer.concat(chunks).toString()));
}

export async function ask(path: string, ...[method, ...params]: Command): Promise<string> {
  const socket = connect(path);
  // Counted in ticks, so that the time in which another collector holds this thread is not held against the switch.
  let ticks = 0;
  const timer = setInterval(() => {
    if (++ticks === PATIENCE_SECONDS) socket.destroy(new Error(`no answer in ${PATIENCE_SECONDS} s`));
  }, 1000);
  try {
    socket.write(JSON.stringify({ id: 0, method, params }));
    const chunks: Buffer[] = [];
    for await (const chunk of socket) {
      chunks.push(chunk);
      if (socket.bytesRead > MAX_MEBIBYTES * 2 ** 20) throw new Error(`its answer is over ${MAX_MEBIBYTES} MiB`);
      const reply = replyIn(chunks);
      if (typeof reply?.result === "string") return reply.result;
      if (reply !== undefined) throw new Error(`it refused ${method}: ${String(reply.error).trim().slice(0, 200)}`);
    }
    throw new Error("it closed the connection before it had answered");
  } finally {
    clearInterval(timer);
    socket.destroy();
  }
}
