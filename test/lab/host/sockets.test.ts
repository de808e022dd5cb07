import assert from "node:assert/strict";
import { ADD_VXLAN, onHost, SOURCES, startActor, startScanner } from "./support.ts";

const BINDINGS = [
  { address: "0.0.0.0" },
  { address: "127.0.0.53" },
  { address: "::" },
  { address: "::", v6only: true },
  { address: "::1" },
  { address: "::ffff:127.0.0.1" },
  { address: "::ffff:0.0.0.0" },
  { address: "0.0.0.0", device: "lo" },
];

const WORKERS_AND_CONNECTIONS = `
rename("master")
server, resolver = listen(80), bind_udp(5300)
clients = [socket.create_connection(("127.0.0.1", 80)) for _ in range(60)]
accepted = [server.accept()[0] for _ in clients]
accepted.pop().close(); clients.pop().close()
connected = socket.socket(type=socket.SOCK_DGRAM); connected.connect(("127.0.0.1", 5300))
only_bound = socket.socket(); only_bound.bind(("0.0.0.0", 81))
if os.fork() == 0:
    rename("worker"); done()
signal.pause()`;

async function listedBySs(host) {
  const lines = (await host.output(["ss", "-H", "-lntup"])).trim().split("\n");
  return lines.map((line) => {
    const [protocol, , , , local] = line.split(/ +/);
    const [, address, port] = /^\[?(?:::ffff:)?([^\]%]+)\]?(?:%\w+)?:(\d+)$/.exec(local);
    const holders = [...line.matchAll(/\("([^"]+)",pid=(\d+),fd=(\d+)\)/g)].sort((a, b) => a[2] - b[2]);
    return `${protocol} ${address === "*" ? "::" : address} ${port} ${holders[0]?.slice(1).join(" ") ?? "kernel"}`;
  });
}

for (const [source, options] of Object.entries(SOURCES)) {
  describe(`sockets through ${source}`, () => {
    it(
      "are the listeners and owners that ss lists",
      onHost(async (host) => {
        await host.sh(ADD_VXLAN);
        for (const protocol of ["tcp", "udp"]) {
          await host.listen(
            BINDINGS.map((binding, index) => ({ protocol, port: 7000 + index, ...binding })),
            protocol,
          );
        }
        for (const name of ["left", "right"]) {
          await host.listen([{ protocol: "tcp", address: "0.0.0.0", port: 7100, reuseport: true }], name);
        }
        await startActor(host, WORKERS_AND_CONNECTIONS)();

        const scan = startScanner(host, options);
        const { sockets, owners, network, troubles } = await scan();
        const ours = sockets.listeners.map(({ protocol, address, port, inode }) => {
          const { kernel, process, pid, fd } = owners.holders[inode];
          return `${protocol} ${address} ${port} ${kernel ? "kernel" : `${process} ${pid} ${fd}`}`;
        });
        assert.equal(ours.length, 2 * BINDINGS.length + 5);
        assert.deepEqual(ours.sort(), (await listedBySs(host)).sort());
        assert.deepEqual(troubles, []);

        assert.equal(network.interfaces[1].tunnelPort, 8472);
        const told = (field) => sockets.listeners.filter((at) => at[field]).map(({ port }) => port);
        const expected = options.netlink ? [[7003, 7003], [7007, 7007], [8472]] : [[], [], []];
        assert.deepEqual(["v6only", "deviceIndex", "tunnelLike"].map(told), expected);
        assert.deepEqual(
          (await scan()).changed.filter((part) => part !== "network"),
          [],
        );
      }),
    );

    it(
      "show a new listener, and a closed one, in the next scan",
      onHost(async (host) => {
        const scan = startScanner(host, options);
        const ports = async () => (await scan()).sockets.listeners.map(({ port }) => port);
        const step = startActor(
          host,
          `tcp, udp = listen(80), bind_udp(53); done(); wait()
udp.connect(("127.0.0.1", 9)); tcp.shutdown(socket.SHUT_RD); done(); wait()
tcp.listen(); done(); wait()`,
        );
        assert.deepEqual(await ports(), []);
        for (const expected of [[53, 80], [], [80]]) {
          await step();
          assert.deepEqual(await ports(), expected);
        }
      }),
    );

    it(
      "keep every stable port and its owner while listeners and processes come and go",
      onHost(async (host) => {
        await host.sh(ADD_VXLAN);
        const stable = Array.from({ length: 300 }, (_, index) => 7000 + index);
        await host.listen(
          stable.map((port) => ({ protocol: port % 3 ? "udp" : "tcp", address: "0.0.0.0", port })),
          "stable",
        );
        const scan = startScanner(host, options);
        const churn = `
done()
end = time.monotonic() + 240
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
while time.monotonic() < end:
    if os.fork() == 0:
        held = [make(0) for make in (bind_udp, bind_udp, listen) * 2]
        time.sleep(os.getpid() % 30 / 1000 if os.getpid() % 400 else 5)
        os._exit(0)
    time.sleep(0.0005)`;
        await startActor(host, churn)();
        let transients = 0;
        for (let count = 0; count < 50; count++) {
          const { sockets, owners, troubles, ownerOf } = await scan();
          const fixed = sockets.listeners.filter(({ port }) => port < 8000);
          assert.deepEqual(
            fixed.map(({ port }) => port),
            stable,
          );
          assert.ok(fixed.every(({ inode }) => owners.holders[inode].process === "stable"));
          assert.deepEqual(ownerOf(8472), { kernel: true });
          assert.equal(Object.values(owners.holders).filter(({ kernel }) => kernel).length, 1);
          assert.deepEqual(troubles, []);
          transients += sockets.listeners.length - stable.length - 1;
        }
        assert.ok(transients > 0, "no scan met the churn");
      }),
    );
  });
}
