// Nodes captured under a real cilium-agent, with what real probes found. test/lab/bpf/record.ts records their snapshots.
import { readdirSync, readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { loadSnapshotSchema } from "../../agent/audit/snapshot.ts";
import { nodeOf, serviceOf } from "../../collectors/kubernetes/objects.ts";
import { podOf } from "../../collectors/kubernetes/pods.ts";
import { withStatus } from "./cluster-facts.ts";
import { PROJECT } from "./processes.ts";

const FOLDER = `${PROJECT}test/fixtures/cilium`;
const snapshotSchema = await loadSnapshotSchema();

export const CILIUM_SCENES = readdirSync(FOLDER).sort();
export const ciliumFolder = (name) => `${FOLDER}/${name}`;

export function ciliumFacts(name, file = "snapshot.json.gz") {
  return snapshotSchema.parse(JSON.parse(gunzipSync(readFileSync(`${FOLDER}/${name}/${file}`)).toString()));
}

/** The same with the API's objects, which all the scenes share, and with `changes` laid over those. */
export function ciliumFactsWithApi(name, changes = {}) {
  const captured = (file) => JSON.parse(readFileSync(`${FOLDER}/c119-default/${file}.json`, "utf8"));
  const facts = ciliumFacts(name);
  // The one pod got other addresses at each boot.
  const addresses = JSON.parse(readFileSync(`${FOLDER}/${name}/scene.json`, "utf8")).pod;
  const kubernetes = {
    ...facts.kubernetes,
    services: captured("services").items.map(serviceOf),
    pods: captured("pods").items.map((pod) => ({ ...podOf(pod), addresses })),
    node: nodeOf(captured("node")),
    ...changes,
  };
  return { ...withStatus(facts, "kubernetes", "ok"), kubernetes };
}
