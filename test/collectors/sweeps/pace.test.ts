import assert from "node:assert/strict";
import { createPace } from "../../../collectors/sweeps/pace.ts";

/** The pace after each sweep, when they take these times. */
function pacesAfter(costs) {
  let time = 0;
  const pace = createPace(500, () => time);
  const paces = [];
  while (paces.length < costs.length) {
    let ran = false;
    pace.run(() => {
      time += costs[paces.length];
      ran = true;
    });
    if (ran) paces.push(pace.everyMs());
  }
  return paces;
}

describe("the pace of sweeps", () => {
  it("is not slowed by a sweep that was preempted", () => {
    assert.deepEqual(pacesAfter([1, 400, 1, 400, 400, 1]), Array(6).fill(500));
  });

  it("backs off while sweeps stay expensive, up to a limit, and comes back at once", () => {
    assert.deepEqual(pacesAfter([20, 20, 20, 20, 1]), [500, 500, 500, 4000, 500]);
    assert.equal(pacesAfter([900, 900, 900, 900]).at(-1), 30_000);
  });
});
