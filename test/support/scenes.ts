// Nodes whose rules were written by real kube-proxy, Docker, ufw, firewalld and CNI portmap, with what real probes found.
import { readdirSync, readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { loadSnapshotSchema } from "../../agent/audit/snapshot.ts";
import { PROJECT } from "./processes.ts";

const FOLDER = `${PROJECT}test/fixtures/scenes`;
const snapshotSchema = await loadSnapshotSchema();

export const SCENES = readdirSync(FOLDER).sort();

export function scenePath(name, file) {
  return `${FOLDER}/${name}/${file}`;
}

/** Its `listeners` and `sysctls`, and in `truth` each probe with whether it was `reachable`. */
export function readScene(name) {
  return JSON.parse(readFileSync(scenePath(name, "scene.json"), "utf8"));
}

/** What `portscope snapshot` printed on the rebuilt node. test/lab/record-scenes.ts records them. */
export function sceneSnapshot(name) {
  return gunzipSync(readFileSync(scenePath(name, "snapshot.json.gz"))).toString();
}

export function sceneFacts(name) {
  return snapshotSchema.parse(JSON.parse(sceneSnapshot(name)));
}
