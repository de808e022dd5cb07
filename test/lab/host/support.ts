import assert from "node:assert/strict";
import { chmodSync, cpSync } from "node:fs";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { PORTSCOPE } from "../../support/processes.ts";
import { scratch } from "../../support/scratch.ts";
import { createHost, PYTHON } from "../support/host.ts";

export const SOURCES = { netlink: { netlink: true }, "/proc": { netlink: false } };
export const ADD_VXLAN = "ip link add flannel.1 type vxlan id 1 dstport 8472; ip link set flannel.1 up";

/** The command and Node, where any user can run them. Of the packages outside the bundle, it has those named. */
export function installCopy(packages = ["koffi", "@koromix"]) {
  const folder = scratch();
  chmodSync(folder, 0o755);
  for (const part of ["bin", "dist", "package.json", ...packages.map((name) => `node_modules/${name}`)])
    cpSync(join(dirname(PORTSCOPE), "..", part), join(folder, part), { recursive: true });
  cpSync(process.execPath, join(folder, "bin/node"));
  return ["env", "--chdir=/", "--unset=NODE_PATH", `PATH=${folder}/bin:/usr/sbin:/usr/bin:/sbin:/bin`, "portscope"];
}

/** A test on a host of its own. */
export const onHost = (test) => async () => {
  const host = await createHost();
  try {
    await test(host);
  } finally {
    await host.close();
  }
};

/** Starts a program. Each call of the result sends it a line, and gives the line that it answers. */
function converse(host, argv) {
  const running = host.start(argv, { keepInputOpen: true });
  const lines = createInterface({ input: running.child.stdout })[Symbol.asyncIterator]();
  const next = async () => {
    running.child.stdin.write("\n");
    const { value } = await lines.next();
    assert.ok(value !== undefined, `${argv[0]} ended: ${running.stderr}`);
    running.stdout = "";
    return value;
  };
  return Object.assign(next, { pid: running.pid });
}

/** One long-lived reader, as in the agent. Each call of the result is one scan. */
export function startScanner(host, options = {}) {
  const script = fileURLToPath(new URL("scan-on-demand.ts", import.meta.url));
  const next = converse(host, [process.execPath, "--import", "tsx", script, JSON.stringify(options)]);
  return async () => {
    const facts = JSON.parse(await next());
    const ownerOf = (port) => facts.owners.holders[facts.sockets.listeners.find((at) => at.port === port)?.inode];
    const troubles = facts.collectors.filter(({ status }) => status === "partial" || status === "failed");
    return { ...facts, ownerOf, troubles };
  };
}

const PRELUDE = `
import ctypes, os, signal, socket, sys, threading, time
def wait(): os.read(0, 1)
def done(): os.write(1, b"done\\n")
def rename(name): ctypes.CDLL(None).prctl(15, name.encode(), 0, 0, 0)
def listen(port): return socket.create_server(("0.0.0.0", port))
def bind_udp(port):
    bound = socket.socket(type=socket.SOCK_DGRAM)
    bound.bind(("0.0.0.0", port))
    return bound
wait()
`;

/** Starts a Python script. Each call of the result lets it go on from a `wait()` to its next `done()`. */
export const startActor = (host, script, wrapper = []) =>
  converse(host, [...wrapper, PYTHON, "-BSc", PRELUDE + script]);
