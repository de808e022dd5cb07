import assert from "node:assert/strict";
import fc from "fast-check";
import ipaddr from "ipaddr.js";
import { addressFromBytes, formatAddress, parseAddress } from "../../../lib/ip/address.ts";

describe("an IPv6 address", () => {
  it("is read and written as ipaddr.js does", () => {
    const groups = fc.array(fc.oneof(fc.constant(0), fc.nat(0xffff)), { minLength: 8, maxLength: 8 });
    fc.assert(
      fc.property(groups, (parts) => {
        const theirs = new ipaddr.IPv6(parts);
        const ours = addressFromBytes(Uint8Array.from(theirs.toByteArray()));
        assert.equal(formatAddress(ours), theirs.toRFC5952String());
        for (const text of [theirs.toRFC5952String(), theirs.toFixedLengthString().toUpperCase()])
          assert.deepEqual(parseAddress(text), ours);
      }),
      { seed: 1, numRuns: 3000 },
    );
  });

  it("may end in a dotted quad", () => {
    const values = ["::1.2.3.4", "::ffff:1.2.3.4", "1:0:0:0:0:0:0.0.0.1"].map((text) => parseAddress(text).value);
    assert.deepEqual(values, [0x01020304n, 0xffff01020304n, (1n << 112n) + 1n]);
  });

  it("is refused if it is malformed, or has a zone", () => {
    for (const text of [
      ":",
      ":::",
      "1::2::3",
      "12345::",
      "fe80::1%eth0",
      "::01.2.3.4",
      "1:2:3:4:5:6:7",
      "::g",
      "::1\n",
    ])
      assert.equal(parseAddress(text), undefined, text);
  });
});
