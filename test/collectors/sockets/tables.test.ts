import assert from "node:assert/strict";
import { mkdirSync } from "node:fs";
import { parseHexAddress, parseSocketTable } from "../../../collectors/sockets/proc-net.ts";
import { readSteadily } from "../../../collectors/sockets/steady.ts";
import { capture, fakeNode, row, TABLE_HEADER } from "../fake-node.ts";

const bindings = ({ sockets }) =>
  sockets.listeners.map(({ protocol, address, port }) => `${protocol} ${address} ${port}`);

describe("the socket tables", () => {
  it("reads an address in the machine's byte order", () => {
    const parse = (local, littleEndian) =>
      parseSocketTable([TABLE_HEADER, row(local, 7)], { protocol: "tcp", listenersFirst: true, littleEndian });
    const expected = [{ protocol: "tcp", address: "127.0.0.1", port: 8080, inode: 7, uid: 0 }];
    assert.deepEqual(parse("0100007F:1F90", true), expected);
    assert.deepEqual(parse("7F000001:1F90", false), expected);
  });

  for (const [hex, address] of [
    ["00000000000000000000000001000000", "::1"],
    ["0000000000000000FFFF00000100007F", "127.0.0.1"],
    ["0000000000000000FFFF000000000000", "0.0.0.0"],
    ["B80D0120000001000000000010000000", "2001:db8:1::10"],
  ]) {
    it(`reads ${hex} as ${address}`, () => assert.equal(parseHexAddress(hex, true), address));
  }

  it("lists what ss listed on a real node, SCTP included", async () => {
    const node = fakeNode();
    for (const name of ["tcp", "tcp6", "udp", "udp6"]) node.write(`proc/1/net/${name}`, capture(`sockets/net.${name}`));
    node.write("proc/1/net/sctp/eps", capture("sockets/net.sctp.eps"));
    const bySs = [...capture("sockets/ss.txt").matchAll(/^(\w+) +\w+ +\d+ +\d+ +\[?([^\] ]+)\]?:(\d+) /gm)].map(
      ([, protocol, address, port]) => `${protocol} ${address === "*" ? "::" : address} ${port}`,
    );
    assert.equal(bySs.length, 12);
    assert.deepEqual(bindings(await node.scan()).sort(), bySs.sort());
  });

  it("lists each address of a listening SCTP endpoint, and no endpoint that only connects", async () => {
    const node = fakeNode();
    const header = capture("sockets/net.sctp.eps").split("\n")[0];
    node.write(
      "proc/1/net/sctp/eps",
      `${header}\n0 0 2 10 9 9899 0 41 10.0.0.1 10.0.1.1 \n0 0 2 1 9 40000 0 42 10.0.0.1 \n`,
    );
    assert.deepEqual(bindings(await node.scan()), ["sctp 10.0.0.1 9899", "sctp 10.0.1.1 9899"]);
  });

  it("leaves IPV6_V6ONLY open for a socket on ::, and says so", async () => {
    const node = fakeNode();
    node.table("tcp6", row(`${"0".repeat(32)}:0016`, 7));
    const { sockets, state } = await node.scan();
    assert.deepEqual(sockets.listeners, [{ protocol: "tcp", address: "::", port: 22, inode: 7, uid: 0 }]);
    assert.equal(state.sockets.status, "ok");
    assert.match(state.sockets.detail, /taken to answer on IPv4 too/);
  });

  it("takes a header alone for no listeners, and a missing tcp6 or sctp for a kernel without them", async () => {
    const node = fakeNode();
    node.remove("proc/1/net/tcp6");
    node.remove("proc/1/net/udp6");
    const facts = await node.scan();
    assert.equal(facts.state.sockets.status, "ok");
    assert.deepEqual(bindings(facts), []);
  });

  const damages = {
    "an unreadable tcp6": (node) => {
      node.remove("proc/1/net/tcp6");
      mkdirSync(node.path("proc/1/net/tcp6"));
    },
    "a tcp of zero bytes": (node) => node.write("proc/1/net/tcp", ""),
    "a missing tcp": (node) => node.remove("proc/1/net/tcp"),
    "a tcp with no header": (node) => node.write("proc/1/net/tcp", row("00000000:0016", 7)),
    "a tcp that is cut short": (node) => node.table("tcp", row("00000000:0016", 7).slice(0, 50)),
    "an endless tcp": (node) => node.link("proc/1/net/tcp", "/dev/zero"),
    "an empty sctp/eps": (node) => node.write("proc/1/net/sctp/eps", ""),
  };
  for (const [name, damage] of Object.entries(damages)) {
    it(`is incomplete with ${name}, and still lists the rest`, async () => {
      const node = fakeNode();
      node.table("udp", row("00000000:0035", 9, { state: "07" }));
      damage(node);
      const facts = await node.scan();
      assert.equal(facts.state.sockets.status, "partial");
      assert.match(facts.state.sockets.detail, /Cannot read \S+\/1\/net\/(tcp|sctp).*--path\.procfs/);
      assert.deepEqual(bindings(facts), ["udp 0.0.0.0 53"]);
    });
  }

  it("recovers when a table can be read again", async () => {
    const node = fakeNode();
    const scan = node.scanner(["sockets"]);
    node.write("proc/1/net/tcp", "");
    assert.equal((await scan()).state.sockets.status, "partial");
    node.table("tcp", row("00000000:0016", 7));
    const facts = await scan();
    assert.equal(facts.state.sockets.status, "ok");
    assert.deepEqual(bindings(facts), ["tcp 0.0.0.0 22"]);
  });

  it("counts a repeated row once, and ignores TIME_WAIT and connected UDP", async () => {
    const node = fakeNode();
    const waiting = row("00000000:0016", 0, { state: "06", remote: "0100007F:C000" });
    node.table("tcp", waiting, row("00000000:0016", 7), row("00000000:0016", 7));
    node.table("udp", row("0100007F:C001", 8, { state: "01", remote: "0100007F:0035" }));
    assert.deepEqual(bindings(await node.scan()), ["tcp 0.0.0.0 22"]);
  });

  it("reads no further than a live table's listeners", () => {
    function* lines() {
      yield* [TABLE_HEADER, row("00000000:0016", 7), row("00000000:0016", 0, { state: "03" }), row("00000000:0050", 8)];
      yield row("0100007F:0016", 9, { state: "01" });
      assert.fail("it read past the first connection");
    }
    const ports = parseSocketTable(lines(), { protocol: "tcp", listenersFirst: true }).map(({ port }) => port);
    assert.deepEqual(ports, [22, 80]);
  });

  it("reads the range of ephemeral ports", async () => {
    const node = fakeNode();
    node.write("proc/sys/net/ipv4/ip_local_port_range", "20000\t29999\n");
    assert.deepEqual((await node.scan()).sockets.ephemeralPorts, [20000, 29999]);
  });
});

describe("a table that changes while it is read", () => {
  const socket = (port) => ({ protocol: "udp", address: "0.0.0.0", port, inode: port, uid: 0 });
  const portsAfter = (previous, passes) => {
    const table = { read: (pass) => ({ source: "proc", listeners: (passes[pass] ?? passes.at(-1)).map(socket) }) };
    return readSteadily(table, previous?.map(socket)).listeners.map(({ port }) => port);
  };

  it("keeps a row that one pass skips", () => {
    assert.deepEqual(portsAfter([1, 2], [[1], [1, 2]]), [1, 2]);
    assert.deepEqual(portsAfter(undefined, [[1], [1, 2]]), [1, 2]);
    assert.deepEqual(portsAfter([1, 2], [[1, 7], [1, 8], [1, 2], [1]]).toSorted(), [1, 2, 7, 8]);
  });

  it("drops a row that stays away", () => assert.deepEqual(portsAfter([1, 2], [[1]]), [1]));
});
