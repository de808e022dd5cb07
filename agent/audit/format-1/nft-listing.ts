// The documents that `nft -j` prints, as tables.
import { InputError, messageOf } from "../../../lib/errors.ts";
import { asList, asObject, asText, isList, isObject, type Json, known, tagged } from "../../../lib/ruleset/nft/json.ts";
import type { NftChain, NftObject, NftRuleData, NftSet, NftTable } from "../../../lib/ruleset/nft/schema.ts";
import { Unsupported } from "../../../lib/ruleset/values.ts";
import { withTextRead } from "./nft-text.ts";

interface Draft extends NftTable {
  readonly chains: NftChain[];
  readonly sets: NftSet[];
  readonly objects: NftObject[];
  readonly rules: Map<string, NftRuleData[]>;
  isDormant: boolean;
}

function objectsIn(document: string): readonly Json[] {
  let parsed: Json;
  try {
    parsed = JSON.parse(document) as Json;
  } catch (error) {
    throw new InputError(`it is not whole JSON: ${messageOf(error)}`);
  }
  if (!isObject(parsed) || !isList(parsed.nftables)) throw new InputError('it has no "nftables" list');
  return parsed.nftables;
}

const textIn = (value: Json | undefined): string | undefined => (typeof value === "string" ? value : undefined);
const numberIn = (value: Json | undefined): number | undefined => (typeof value === "number" ? value : undefined);

function draftsOf(documents: readonly string[]): Draft[] {
  const drafts = new Map<string, Draft>();
  for (const [kind, written] of documents.flatMap(objectsIn).map(tagged)) {
    if (kind === "metainfo") continue;
    const body = asObject(written);
    const place = { family: asText(body.family), name: asText(kind === "table" ? body.name : body.table) };
    const id = `${place.family} ${place.name}`;
    const draft: Draft = drafts.get(id) ?? {
      ...place,
      chains: [],
      sets: [],
      objects: [],
      rules: new Map(),
      isDormant: false,
    };
    drafts.set(id, draft);
    if (kind === "table") draft.isDormant = asList(body.flags).includes("dormant");
    else if (kind === "rule") {
      const rule = { expr: withTextRead(asList(body.expr)), comment: textIn(body.comment) };
      known<NftRuleData[]>(draft.rules.get(asText(body.chain))).push(rule);
    } else if (kind === "chain") {
      const [name, rules]: [string, NftRuleData[]] = [asText(body.name), []];
      const [hook, type, policy] = [body.hook, body.type, body.policy].map(textIn);
      const dev = body.dev === undefined ? undefined : asList(body.dev).map(asText);
      draft.rules.set(name, rules);
      draft.chains.push({ name, hook, prio: numberIn(body.prio), type, policy, dev, rules });
    } else if (kind === "set" || kind === "map") {
      const { name, size, stmt, elem } = body;
      draft.sets.push({ name: asText(name), size: numberIn(size), stmt: asList(stmt), elem: asList(elem) });
    } else if (typeof body.name === "string") draft.objects.push({ kind, name: body.name, body });
  }
  return [...drafts.values()];
}

/** Less the dormant ones. A later chain or set takes the place of an earlier one with its name. */
export function tablesInListings(documents: readonly string[]): NftTable[] {
  try {
    return draftsOf(documents).flatMap(({ isDormant, rules: _, ...table }) => (isDormant ? [] : [table]));
  } catch (error) {
    if (error instanceof Unsupported)
      throw new InputError("a table, chain or rule in it lacks a field that nft always prints");
    if (error instanceof RangeError) throw new InputError("it is nested too deeply");
    throw error;
  }
}
