import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { brotliDecompressSync } from "node:zlib";
import fc from "fast-check";
import { parsePortTypes, portTypeOf } from "../../../collectors/selinux/policy.ts";
import { PolicyFormatError } from "../../../collectors/selinux/policy-reader.ts";
import { PROJECT } from "../../support/processes.ts";
import { parsePortcons, seinfoPortType } from "../../support/seinfo.ts";

const fixture = (name) => readFileSync(`${PROJECT}test/fixtures/selinux-policies/${name}`);
const VERSION_OFFSET = 16;

function withVersion(bytes, version) {
  const copy = Buffer.from(bytes);
  copy.writeUInt32LE(version, VERSION_OFFSET);
  return copy;
}

function assertSmallPolicy(bytes) {
  const types = parsePortTypes(bytes);
  const expected = [
    ["tcp", 22, "ssh_port_t"],
    ["tcp", 53, "reserved_port_t"],
    ["udp", 53, "dns_port_t"],
    ["sctp", 2905, "sigtran_port_t"],
    ["udp", 22, "port_t"],
  ];
  assert.deepEqual(
    expected.map(([protocol, port]) => [protocol, port, portTypeOf(types, protocol, port)]),
    expected,
  );
}

describe("the binary SELinux policy", () => {
  it("gives Debian's port types as seinfo does, on both sides of every boundary", () => {
    const types = parsePortTypes(brotliDecompressSync(fixture("debian-13.br")));
    const portcons = parsePortcons(fixture("debian-13.portcon.txt").toString());
    assert.equal(portcons.length, 487);
    assert.equal(types.entries.length, portcons.length);
    for (const { protocol, low, high } of portcons) {
      for (const port of [low - 1, low, high, high + 1].filter((port) => port >= 1 && port <= 65535)) {
        assert.equal(
          portTypeOf(types, protocol, port),
          seinfoPortType(portcons, protocol, port),
          `${protocol}/${port}`,
        );
      }
    }
  });

  for (const version of [29, 30, 31, 32, 33, 34]) {
    it(`reads version ${version}: the first match, a type's primary name, and the type of unlisted ports`, () => {
      assertSmallPolicy(fixture(`small.${version}`));
    });
  }

  it("reads version 35, which adds a third bitmap to the header", () => {
    const bytes = withVersion(fixture("small.34"), 35);
    // The header is 32 bytes, and each of its two bitmaps has one unit.
    const end = 32 + 2 * 24;
    const emptyBitmap = Buffer.from([64, ...Array(11).fill(0)]);
    assertSmallPolicy(Buffer.concat([bytes.subarray(0, end), emptyBitmap, bytes.subarray(end)]));
  });

  it("refuses a version that it does not know, even if the rest would read", () => {
    assert.throws(() => parsePortTypes(fixture("small.28")), /its version is 28/);
    assert.throws(() => parsePortTypes(withVersion(fixture("small.34"), 36)), /its version is 36/);
  });

  it("gives all of the entries or none, wherever the file is cut", () => {
    const bytes = fixture("small.33");
    const whole = parsePortTypes(bytes);
    for (let length = 0; length < bytes.length; length++) {
      try {
        assert.deepEqual(parsePortTypes(bytes.subarray(0, length)), whole);
      } catch (error) {
        assert.ok(error instanceof PolicyFormatError, error);
      }
    }
  });

  it("gives port types or its own error for any damage", () => {
    const word = fc.oneof(fc.nat(70), fc.constantFrom(0x7fffffff, 0xffffffff), fc.nat());
    const edits = fc.array(fc.tuple(fc.nat(), word), { minLength: 1, maxLength: 4 });
    const originals = fc.constantFrom(fixture("small.31"), fixture("small.33"));
    const property = fc.property(originals, edits, (original, changes) => {
      const bytes = Buffer.from(original);
      for (const [place, value] of changes) bytes.writeUInt32LE(value, place % (bytes.length - 3));
      try {
        assert.ok(parsePortTypes(bytes).entries.every(({ low, high }) => low <= high && high <= 65535));
      } catch (error) {
        assert.ok(error instanceof PolicyFormatError, error);
      }
    });
    fc.assert(property, { seed: 1, numRuns: 5000 });
  });
});
