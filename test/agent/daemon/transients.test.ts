import assert from "node:assert/strict";
import { keepTransient } from "../../../agent/daemon/transients.ts";
import { exposedPort } from "../../support/judging.ts";

const MINUTE = 60_000;
const seen = (port, exe, lastSeen, changes = {}) => exposedPort(port, { exe }, { lastSeen, ...changes });

describe("the transient ports that are kept", () => {
  it("keeps the very same list for 15 minutes after the last sighting", () => {
    const first = keepTransient([], [seen(4444, "/bin/nc", 0)], 0);
    assert.equal(keepTransient(first, [], 14 * MINUTE), first);
    assert.deepEqual(keepTransient(first, [], 15 * MINUTE), []);
    const again = keepTransient(first, [seen(4444, "/bin/nc", 10 * MINUTE)], 10 * MINUTE);
    assert.deepEqual(
      again.map(({ lastSeen }) => lastSeen),
      [10 * MINUTE],
    );
  });

  it("lets no owner push out another, and keeps one of an owner's random ports", () => {
    let kept = keepTransient([], [seen(4444, "/bin/nc", 0)], 0);
    for (let port = 1; port <= 500; port++) {
      const fresh = [seen(port, "/bin/noisy", port), seen(40000 + port, "/bin/ftpd", port, { hasRandomNumber: true })];
      kept = keepTransient(kept, fresh, port);
    }
    const countOf = (exe) => kept.filter(({ owner }) => owner.exe === exe).length;
    assert.deepEqual(["/bin/nc", "/bin/noisy", "/bin/ftpd"].map(countOf), [1, 30, 1]);
  });

  it("drops none that it keeps for a flood from many owners, and still has room for a new owner", () => {
    let kept = keepTransient([], [seen(4444, "/bin/nc", 0)], 0);
    for (let port = 1; port <= 500; port++) {
      const before = kept;
      kept = keepTransient(kept, [seen(port, `/bin/noisy-${port % 10}`, port)], port);
      assert.deepEqual(kept.slice(0, before.length), before);
    }
    kept = keepTransient(kept, [seen(5555, "/bin/socat", 501)], 501);
    assert.deepEqual([kept[0].port, kept.at(-1).port, kept.length], [4444, 5555, 121]);
  });
});
