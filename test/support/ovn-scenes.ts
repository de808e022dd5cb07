// Nodes captured under a real ovnkube, with what real probes found. test/vm/ovn/record.sh records their snapshots.
import { readdirSync, readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { loadSnapshotSchema } from "../../agent/audit/snapshot.ts";
import { PROJECT } from "./processes.ts";

export const OVN_SCENES = `${PROJECT}test/fixtures/ovn`;
export const OVN_SCENE_NAMES = readdirSync(OVN_SCENES).sort();

const snapshotSchema = await loadSnapshotSchema();
export function ovnFacts(name) {
  return snapshotSchema.parse(
    JSON.parse(gunzipSync(readFileSync(`${OVN_SCENES}/${name}/snapshot.json.gz`)).toString()),
  );
}
