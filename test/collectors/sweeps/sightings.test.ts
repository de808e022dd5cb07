import assert from "node:assert/strict";
import { createSightings } from "../../../collectors/sweeps/sightings.ts";

const socket = (port, changes = {}) => ({ protocol: "tcp", address: "0.0.0.0", port, inode: port, uid: 0, ...changes });
const scanOf = (...listeners) => ({ listeners, ephemeralPorts: [32768, 60999] });
const portsOf = ({ kept }) => kept.map(({ listener }) => listener.port);

describe("sightings between scans", () => {
  it("gives a listener that came and went, once", () => {
    const sightings = createSightings(scanOf(socket(22)));
    sightings.swept("tcp", [socket(22), socket(4444)]);
    sightings.swept("tcp", []);
    assert.deepEqual(portsOf(sightings.scanned(scanOf())), [4444]);
    assert.deepEqual(sightings.scanned(scanOf()), { kept: [], count: 0 });
  });

  it("leaves to the scans one that they saw, whichever saw it first or last", () => {
    const sightings = createSightings(scanOf());
    sightings.swept("tcp", [socket(1), socket(2)]);
    // 2 closes after the scan has listed it, and 3 opens before any sweep has.
    sightings.swept("tcp", [socket(1)]);
    assert.equal(sightings.scanned(scanOf(socket(1), socket(2), socket(3))).count, 0);
    sightings.swept("tcp", [socket(1), socket(3)]);
    sightings.swept("tcp", []);
    assert.equal(sightings.scanned(scanOf()).count, 0);
  });

  it("passes over UDP clients, on an ephemeral port that is not well-known or gone by the next sweep", () => {
    const udp = (port) => socket(port, { protocol: "udp" });
    const sightings = createSightings(scanOf());
    sightings.swept("udp", [udp(40000), udp(1500), udp(5353), udp(51820)]);
    sightings.swept("udp", [udp(40000), udp(5353), udp(51820)]);
    sightings.swept("udp", []);
    assert.deepEqual(portsOf(sightings.scanned(scanOf())), [5353, 51820]);
  });

  it("counts a flood, keeps little of it, and still keeps another program's listener", () => {
    const sightings = createSightings(scanOf());
    for (let sweep = 0; sweep < 20; sweep++) {
      const flood = Array.from({ length: 1000 }, (_, index) => socket(1 + sweep * 1000 + index, { uid: 1000 }));
      sightings.swept("tcp", flood);
    }
    sightings.swept("tcp", [socket(30000)]);
    sightings.swept("tcp", []);
    const departures = sightings.scanned(scanOf());
    assert.equal(departures.count, 20_001);
    assert.equal(departures.kept.length, 31);
    assert.ok(portsOf(departures).includes(30000));
  });
});
