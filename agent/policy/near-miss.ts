// Why an entry that names a port does not apply to it.
import type { Facts } from "../../collectors/facts.ts";
import type { ExposedPort } from "../exposure/types.ts";
import { matchNode, matchOwner } from "./match.ts";
import type { AllowEntry, OwnerPattern } from "./policy.ts";

export interface NearMiss {
  readonly source: string;
  /** Such as `exe` or `label role`. */
  readonly key: string;
  readonly wanted: string;
  readonly actual: string | undefined;
}

/** Of entries that cover the port's number, the one with the fewest differences, and its first difference. */
export function nearestMiss(entries: readonly AllowEntry[], port: ExposedPort, facts: Facts): NearMiss | undefined {
  const misses = entries.map((entry) => differences(entry, port, facts)).filter(({ length }) => length > 0);
  return misses.sort((a, b) => a.length - b.length)[0]?.[0];
}

function differences({ source, owner = {}, nodes = {} }: AllowEntry, port: ExposedPort, facts: Facts): NearMiss[] {
  const { names, labels = {} } = nodes;
  const ofOwner = (Object.keys(owner) as (keyof OwnerPattern)[])
    .filter((key) => matchOwner({ [key]: owner[key] }, port, facts) === "no")
    .map((key) => ({ source, key, wanted: `${owner[key]}`, actual: port.owner[key]?.toString() }));
  const actualLabels = new Map(Object.entries(facts.kubernetes?.node?.labels ?? {}));
  const ofLabels = Object.entries(labels)
    .filter(([key, wanted]) => matchNode({ labels: { [key]: wanted } }, facts) === "no")
    .map(([key, wanted]) => ({ source, key: `label ${key}`, wanted, actual: actualLabels.get(key) }));
  const ofName =
    matchNode({ names }, facts) === "no"
      ? [{ source, key: "node name", wanted: names?.join(", ") ?? "", actual: facts.node.name }]
      : [];
  return [...ofOwner, ...ofLabels, ...ofName];
}
