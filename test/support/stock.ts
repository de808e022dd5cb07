// Made-up snapshots of each distribution's stock ports.
import { readdirSync, readFileSync } from "node:fs";
import { loadSnapshotSchema } from "../../agent/audit/snapshot.ts";
import { PROJECT } from "./processes.ts";

const FOLDER = `${PROJECT}test/fixtures/stock`;

const snapshotSchema = await loadSnapshotSchema();

export const STOCK = readdirSync(FOLDER).flatMap((file) => (file.endsWith(".json") ? file.slice(0, -5) : []));

export const stockFacts = (name) => snapshotSchema.parse(JSON.parse(readFileSync(`${FOLDER}/${name}.json`, "utf8")));
