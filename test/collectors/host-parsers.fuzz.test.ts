import assert from "node:assert/strict";
import fc from "fast-check";
import { parseFibTrie, parseInet6Addresses } from "../../collectors/containers/addresses.ts";
import { writeU16 } from "../../collectors/netlink/bytes.ts";
import { attributesOf } from "../../collectors/netlink/in-place.ts";
import { parseInterfaceAddress, parseLink } from "../../collectors/network/rtnetlink-links.ts";
import { parseRoute, parseRoutingRule } from "../../collectors/network/rtnetlink-routes.ts";
import { parseOsRelease } from "../../collectors/node/identity.ts";
import { parseCgroups, parsePaths } from "../../collectors/owners/cgroup.ts";
import { parseContainerConfig } from "../../collectors/owners/docker.ts";
import { ownerFactsSchema } from "../../collectors/owners/facts.ts";
import { parsePasswd } from "../../collectors/owners/passwd.ts";
import { parseContainerLinks, parsePodFolders, workloadOf } from "../../collectors/owners/pod-logs.ts";
import { parseStat } from "../../collectors/owners/process.ts";
import { parseSocketUnit } from "../../collectors/owners/socket-units.ts";
import { socketFactsSchema } from "../../collectors/sockets/facts.ts";
import { parseSocketTable, TableError } from "../../collectors/sockets/proc-net.ts";
import { parseSctpEndpoints } from "../../collectors/sockets/sctp.ts";
import { parseDiagMessage } from "../../collectors/sockets/sock-diag.ts";
import { addressSchema } from "../../lib/ip/schema.ts";
import { capture } from "./fake-node.ts";

const holds = (arbitrary, check) =>
  fc.assert(
    fc.property(arbitrary, (value) => void check(value)),
    { seed: 1, numRuns: 1000 },
  );

/** A real text, with a few stretches replaced by noise or by long runs. */
function damaged(text) {
  const run = fc.tuple(fc.constantFrom(..."09aF :/-(\n\t"), fc.nat(3000)).map(([unit, count]) => unit.repeat(count));
  const edit = fc.tuple(fc.nat(text.length), fc.nat(12), fc.oneof(fc.string({ unit: "binary", maxLength: 6 }), run));
  const apply = (result, [at, length, noise]) => result.slice(0, at) + noise + result.slice(at + length);
  return fc.array(edit, { maxLength: 4 }).map((edits) => edits.reduce(apply, text));
}

function attribute([type, value]) {
  const bytes = Buffer.alloc(4 + Math.ceil(value.length / 4) * 4);
  writeU16(bytes, 4 + value.length, 0);
  writeU16(bytes, type, 2);
  bytes.set(value, 4);
  return bytes;
}

const bytes = (minLength, maxLength = minLength) => fc.uint8Array({ minLength, maxLength });
const attributeList = (value) =>
  fc.array(fc.tuple(fc.nat(30), value)).map((list) => Buffer.concat(list.map(attribute)));
const leaf = fc.oneof(bytes(4), bytes(8), bytes(16), bytes(0, 40));

/** A header of `size` bytes in a known family, with nested attributes, and perhaps cut short. */
const message = (size) =>
  fc
    .tuple(
      fc.constantFrom(2, 10, 128),
      bytes(size - 1),
      attributeList(fc.oneof(leaf, attributeList(leaf))),
      fc.nat(400),
    )
    .map(([family, header, attributes, cut]) =>
      Buffer.concat([Buffer.of(family), header, attributes]).subarray(0, cut),
    );

function listenersOrTableError(parse) {
  let listeners = [];
  try {
    listeners = parse();
  } catch (error) {
    assert.ok(error instanceof TableError, error);
  }
  socketFactsSchema.shape.listeners.parse(listeners);
}

describe("the host's parsers, on damaged input", () => {
  for (const name of ["tcp", "tcp6", "udp", "udp6"]) {
    it(`give valid listeners or their own error for ${name}`, () => {
      const format = { protocol: name.slice(0, 3), listenersFirst: false };
      holds(damaged(capture(`sockets/net.${name}`)), (text) =>
        listenersOrTableError(() => parseSocketTable(text.split("\n"), format)),
      );
    });
  }

  it("do the same for SCTP and sock_diag", () => {
    holds(damaged(capture("sockets/net.sctp.eps")), (text) =>
      listenersOrTableError(() => parseSctpEndpoints(text.split("\n"))),
    );
    const unconnected = message(72).map((buffer) => (buffer.length < 8 ? buffer : buffer.fill(0, 6, 8)));
    holds(unconnected, (buffer) => listenersOrTableError(() => [parseDiagMessage(buffer, "udp") ?? []].flat()));
  });

  it("read back any list of netlink attributes, and stay inside any other bytes", () => {
    holds(fc.array(fc.tuple(fc.nat(30), leaf)), (list) => {
      const attributes = attributesOf(Buffer.concat(list.map(attribute)), 0);
      assert.deepEqual(
        attributes.items().map((item) => item.bytes()),
        list.map(([, value]) => Buffer.from(value)),
      );
      for (const [type] of list)
        assert.deepEqual(attributes.get(type).bytes(), Buffer.from(list.find(([other]) => other === type)[1]));
    });
    holds(bytes(0, 200), (noise) => {
      const values = attributesOf(Buffer.from(noise), 0).items();
      assert.ok(values.reduce((sum, value) => sum + value.length + 4, 0) <= noise.length);
    });
  });

  it("give a value or nothing for rtnetlink's messages", () => {
    const nothingOr = (value, key) => assert.ok(value === undefined || Number.isInteger(value[key]));
    holds(message(16), (buffer) => nothingOr(parseLink(buffer), "index"));
    holds(message(8), (buffer) => nothingOr(parseInterfaceAddress(buffer), "index"));
    holds(message(12), (buffer) => nothingOr(parseRoute(buffer, String), "table"));
    holds(message(12), (buffer) => nothingOr(parseRoutingRule(buffer), "priority"));
  });

  it("give valid addresses from /proc/net", () => {
    const files = [
      [parseInet6Addresses, `fd${"0".repeat(29)}1 02 40 00 80     eth0\n`, "fd00::1"],
      [parseFibTrie, "Local:\n  |-- 10.0.0.1\n     /32 host LOCAL\n", "10.0.0.1"],
    ];
    for (const [parse, sound, address] of files) {
      assert.deepEqual(parse(sound), [address]);
      holds(damaged(sound), (text) => addressSchema.array().parse(parse(text)));
    }
  });

  it("give back any process name, whatever it holds", () => {
    holds(fc.string({ unit: fc.constantFrom(..."() \nS1") }), (name) => {
      assert.deepEqual(parseStat(`7 (${name}) S 1${" 0".repeat(17)} 99 0\n`), { name, parent: 1, startTime: 99 });
    });
  });

  it("give only pieces of their input as names", () => {
    const within = (text, names) => assert.ok(names.every((name) => name === undefined || text.includes(name)));
    holds(damaged(capture("pod-identity/cgroups.from-host.txt").split("\n")[2].split("cgroup:")[1]), (text) => {
      const { unit, containerId } = parseCgroups(text, parsePaths("0::/init.scope"));
      within(text, [unit, containerId]);
    });
    holds(damaged("root:x:0:0::/root:/bin/sh\n"), (text) => within(text, [...parsePasswd(text).values()]));
    holds(damaged('PRETTY_NAME="Debian 12 (bookworm)"\n'), (text) => within(text, [parseOsRelease(text)]));
    holds(damaged("ListenStream=[::]:22\nService=a.service\n"), (text) =>
      within(text, [parseSocketUnit("", text).owner]),
    );
    holds(damaged(`web-w2hbt_default_srv-${"a".repeat(64)}.log`), (text) => {
      const pods = [...parsePodFolders([text]).values()].map(({ pod }) => pod);
      within(text, [
        ...pods,
        ...parseContainerLinks([text]).values(),
        workloadOf(text, "a-b", "n"),
        workloadOf(text, "ab", "n"),
      ]);
    });
  });

  it("give a valid container or nothing for Docker's config", () => {
    const or = (value) => fc.oneof(fc.constant(value), fc.jsonValue({ maxDepth: 2 }));
    const binding = fc.record({ HostIp: or("::"), HostPort: or("80") });
    const settings = fc.record({
      Networks: or({ bridge: { IPAddress: "172.17.0.2" } }),
      Ports: fc.record({ "80/tcp": fc.oneof(fc.array(binding), or(null)) }),
    });
    const config = fc.record({ Name: or("/web"), State: or({ Running: true }), NetworkSettings: settings });
    holds(config.map(JSON.stringify).chain(damaged), (text) => {
      ownerFactsSchema.shape.dockerContainers.element.optional().parse(parseContainerConfig(text));
    });
  });
});
