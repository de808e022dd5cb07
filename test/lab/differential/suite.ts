import assert from "node:assert/strict";
import { createRig } from "./rig.ts";

/** One rig for all the tests of the `describe` that calls this. */
export function useRig() {
  let rig;
  before(async () => {
    rig = await createRig();
  });
  after(() => rig.close());

  return {
    compare: (script, options) => rig.compare(script, options),

    /** Adds a test that the rules load and get no wrong verdict, with some unknown or with none. */
    itAgrees(name, script, { hasUnknown }) {
      it(name, async () => {
        const { refusal, wrong, unknown } = await rig.compare(script);
        assert.deepEqual({ refusal, wrong, hasUnknown: unknown > 0 }, { refusal: undefined, wrong: [], hasUnknown });
      });
    },
  };
}
