import assert from "node:assert/strict";
import { onHost } from "../host/support.ts";
import { chainName } from "../support/busy-node.ts";

const STEPS = new URL("mirror-steps.ts", import.meta.url);

async function runOn(host, name) {
  const program = `console.log(JSON.stringify(await (await import("${STEPS}")).${name}()))`;
  return JSON.parse(await host.output([process.execPath, "--import=tsx", "--input-type=module", "-e", program]));
}

describe("the mirror of nf_tables", () => {
  it(
    "gives one generation's rules although a chain is rewritten after each reading of it",
    onHost(async (host) => {
      const { text, lastPort } = await runOn(host, "readUnderRewrites");
      assert.deepEqual(text.match(/(?<=--dport )\d+/g), [`${lastPort}`, `${lastPort}`]);
    }),
  );

  it(
    "asks for nothing when a ClusterIP's endpoint moves, and reads and parses one chain when a NodePort's does",
    onHost(async (host) => {
      const [first, afterClusterIp, afterNodePort, afterRewrite] = await runOn(host, "readAroundMoves");
      assert.deepEqual(afterClusterIp, { ...first, fresh: [] });
      assert.deepEqual(afterNodePort, {
        text: first.text.replaceAll("10.244.0.1", "10.244.0.9"),
        fresh: [chainName("SEP", 0, 0)],
        requests: first.requests + 1,
      });
      assert.deepEqual(afterRewrite, { text: afterNodePort.text, fresh: [], requests: first.requests + 2 });
      assert.match(afterNodePort.text, /--to-destination 10\.244\.0\.9:/);
    }),
  );
});
