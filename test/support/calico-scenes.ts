// Nodes captured under a real Felix, with what real probes found. test/lab/bpf/record.ts records their snapshots.
import { readdirSync, readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { loadSnapshotSchema } from "../../agent/audit/snapshot.ts";
import { nodeOf, serviceOf } from "../../collectors/kubernetes/objects.ts";
import { podOf } from "../../collectors/kubernetes/pods.ts";
import { withStatus } from "./cluster-facts.ts";
import { PROJECT } from "./processes.ts";

const FOLDER = `${PROJECT}test/fixtures/calico`;
const snapshotSchema = await loadSnapshotSchema();

export const CALICO_SCENES = readdirSync(FOLDER).sort();
export const calicoFolder = (name) => `${FOLDER}/${name}`;

export function calicoFacts(name) {
  return snapshotSchema.parse(JSON.parse(gunzipSync(readFileSync(`${FOLDER}/${name}/snapshot.json.gz`)).toString()));
}

/** With the API's objects, which all the scenes share. */
export function withCalicoApi(facts) {
  const captured = (file) => JSON.parse(readFileSync(`${FOLDER}/c332-default/${file}.json`, "utf8"));
  const kubernetes = {
    ...facts.kubernetes,
    services: captured("services").items.map(serviceOf),
    pods: captured("pods").items.map(podOf),
    node: nodeOf(captured("node")),
  };
  return { ...withStatus(facts, "kubernetes", "ok"), kubernetes };
}

export const calicoFactsWithApi = (name) => withCalicoApi(calicoFacts(name));
