// An nftables table as nft lists it, but for large sets and those that change by themselves, which come over netlink.

import { ruleIn } from "../decode/expressions.ts";
import { outlineOfRule, type RuleOutline, withHiddenMatches } from "../decode/hidden-matches.ts";
import { describeSet, type SetDescription } from "../decode/nft-elements.ts";
import { attemptDecoding } from "../decode/values.ts";
import { dumpNftChains, dumpNftTable } from "../dump/nft.ts";
import { holderOf } from "../kernel/journal.ts";
import type { NftablesListing } from "./decoded-table.ts";
import { documentOf, isAffinitySet, type SetMirror, setText } from "./sets.ts";
import { NOWHERE } from "./surroundings.ts";
import type { TableSource } from "./table.ts";

/** nft takes several times as long over a set as we do, and starts again whenever anything changes. */
const LARGE_SET = 1000;
/** Each takes a run of nft. */
const MOST_SINGLE_CHAINS = 64;
/** `add @NAME { … }` and its like, in JSON or in the text that nft falls back on. */
const SET_UPDATE = /"(?:set|map)": ?"@([^"]+)"|\b(?:add|update|delete) @([\w./-]+)/g;
/** nft looks the names of these interfaces up as it lists them. */
const NAMES_INTERFACES = /"key": ?"[io]if"|"hook": ?"(in|e)gress"|"iface_index"/;

interface Listed {
  readonly only: readonly string[] | undefined;
  readonly documents: readonly string[];
  /** The sets whose elements come over netlink. */
  readonly mirrored: readonly SetDescription[];
  readonly changedByPackets: ReadonlySet<string>;
  /** A set that only nft can list changes by itself, so each scan must run it. */
  readonly isVolatile: boolean;
  readonly namesInterfaces: boolean;
}

export function followListedTable(source: TableSource, sets: SetMirror): NftablesListing {
  const { table, chains, kernel, run } = source;
  let listed: Listed | undefined;
  let setsDocument: string | undefined;
  let { interfaceNames } = NOWHERE;

  function namedSets(): SetDescription[] {
    const all: SetDescription[] = [];
    // If a change to these sets interrupts the dump, its announcement has the table listed again.
    kernel.sets(table, (attributes) => all.push(describeSet(attributes)));
    return all.filter(({ isAnonymous }) => !isAnonymous);
  }

  function rulesOf(chain: string): RuleOutline[] {
    const rules: RuleOutline[] = [];
    kernel.rules(table, chain, (attributes) => rules.push(outlineOfRule(ruleIn(attributes))));
    return rules;
  }

  async function list(only: readonly string[] | undefined): Promise<Listed> {
    const named = namedSets();
    const counts = new Map(named.map((set) => [set, attemptDecoding(() => sets.get(set).elements.count)]));
    const isDecodable = (set: SetDescription): boolean => counts.get(set) !== undefined;
    const terse = named.every(isDecodable) && [...counts.values()].some((count = 0) => count >= LARGE_SET);
    const isInPieces = only !== undefined && only.length <= MOST_SINGLE_CHAINS && chains.isCrowded();
    const printed = await (isInPieces ? dumpNftChains(run, table, only) : dumpNftTable(run, table, { terse, only }));
    const documents = printed.map((document) => withHiddenMatches(document, rulesOf));
    const updates = documents.flatMap((document) => [...document.matchAll(SET_UPDATE)]);
    const changedByPackets = new Set(updates.map(([, inJson, inText = ""]) => inJson ?? inText));
    const isLive = ({ name, hasTimeouts }: SetDescription): boolean =>
      (hasTimeouts || changedByPackets.has(name)) && !isAffinitySet(table.name, name);
    const mirrored = named.filter((set) => isDecodable(set) && (terse || isLive(set)));
    sets.keepOnly(new Set(mirrored.map(({ name }) => name)));
    return {
      only,
      documents,
      mirrored,
      changedByPackets,
      isVolatile: named.some((set) => isLive(set) && !isDecodable(set)),
      namesInterfaces: documents.some((document) => NAMES_INTERFACES.test(document)),
    };
  }

  return {
    async read(only): Promise<readonly string[]> {
      if (listed !== undefined && listed.only?.join() !== only?.join()) listed = undefined;
      if (listed === undefined) setsDocument = undefined;
      listed ??= await list(only);
      const { documents, mirrored } = listed;
      if (mirrored.length === 0) return documents;
      setsDocument ??= attemptDecoding(() => documentOf(mirrored.map((set) => setText(table, sets.get(set)))));
      if (setsDocument !== undefined) return [...documents, setsDocument];
      // It has gained an element that only nft can print.
      listed = await list(only);
      return this.read(only);
    },
    note(change, outdates): void {
      const { subject } = change;
      if (sets.note(change)) setsDocument = undefined;
      if (listed === undefined) return;
      const { only, mirrored } = listed;
      const isOfOtherChain =
        subject === "rule" ? !only?.includes(holderOf(change)) : subject === "chain" && outdates === "nothing";
      const isMirrored = subject === "elements" && mirrored.some(({ name }) => name === holderOf(change));
      // An inline chain's rules come and go only with the rule that holds it.
      if (!isMirrored && !(only !== undefined && isOfOtherChain)) listed = undefined;
    },
    beginScan(now): void {
      if (sets.expire(listed?.changedByPackets ?? new Set())) setsDocument = undefined;
      if (listed?.isVolatile || (listed?.namesInterfaces && now.interfaceNames !== interfaceNames)) listed = undefined;
      interfaceNames = now.interfaceNames;
    },
  };
}
