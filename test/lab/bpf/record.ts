// Stores the snapshot of each node that was captured under Cilium or Calico, for the tests that need no root.
// Run it with: test/lab/run.sh test/lab/bpf/record.ts
import { writeFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { CALICO_SCENES, calicoFolder } from "../../support/calico-scenes.ts";
import { CILIUM_SCENES, ciliumFolder } from "../../support/cilium-scenes.ts";
import { PORTSCOPE } from "../../support/processes.ts";
import { rebuildCalicoNode } from "./calico-node.ts";
import { rebuildCiliumNode } from "./captured-node.ts";

for (const [names, rebuild, folderOf] of [
  [CILIUM_SCENES, rebuildCiliumNode, ciliumFolder],
  [CALICO_SCENES, rebuildCalicoNode, calicoFolder],
]) {
  for (const name of names) {
    it(`records ${name}`, async () => {
      const node = await rebuild(name);
      const snapshot = JSON.parse(await node.output([PORTSCOPE, "snapshot", "--node-name", "node-a"]));
      snapshot.node.kernel = snapshot.node.kernel.split("-")[0];
      writeFileSync(`${folderOf(name)}/snapshot.json.gz`, gzipSync(JSON.stringify(snapshot)));
      await node.close();
    });
  }
}
