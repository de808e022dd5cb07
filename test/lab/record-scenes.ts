// Rebuilds each scene and stores its snapshot, and which indirect probes got through, for the tests that need no root.
// Run it with: test/lab/run.sh test/lab/record-scenes.ts
import { writeFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { indirectProbes } from "../support/claims.ts";
import { PORTSCOPE } from "../support/processes.ts";
import { SCENES, scenePath } from "../support/scenes.ts";
import { loadScene } from "./support/scene.ts";
import { createTestbed, send } from "./support/testbed.ts";

for (const name of SCENES) {
  it(`records ${name}`, async () => {
    const testbed = await createTestbed();
    const { truth } = await loadScene(testbed, name);
    const snapshot = JSON.parse(await testbed.node.output([PORTSCOPE, "snapshot", "--node-name", "node-a"]));
    snapshot.node.kernel = snapshot.node.kernel.split("-")[0];
    writeFileSync(scenePath(name, "snapshot.json.gz"), gzipSync(JSON.stringify(snapshot)));
    const answered = (await send(testbed, indirectProbes(truth))).filter(({ reachable }) => reachable);
    const lines = answered.map(({ protocol, address, port, from }) => `${protocol} ${address} ${port} ${from}\n`);
    writeFileSync(scenePath(name, "indirect-answers.txt"), lines.join(""));
    await testbed.close();
  });
}
