import { InputError } from "../../errors.ts";
import type { Chain, Clause, Condition, FilterRule, Hook, HookName, Table } from "../model.ts";
import { asList, asObject, isObject, type Json } from "./json.ts";
import { tablesInListings } from "./listing.ts";
import { printRule } from "./print.ts";
import type { NftChain, NftRuleData, NftSet, NftTable } from "./schema.ts";
import type { NamedSet, TableScope } from "./scope.ts";
import { clausesOf } from "./statements.ts";

const HOOKS: readonly HookName[] = ["ingress", "prerouting", "input", "forward", "output", "postrouting", "egress"];

/** A class, so that the text of thousands of rules is written only for those that someone reads. */
export class NftRule implements FilterRule {
  readonly clauses: readonly Clause[];
  readonly comment: string | undefined;
  /** It has an iptables extension, whose options `nft -j` does not print. */
  readonly isOpaque: boolean;
  /** For such a rule: what its other matches ask. */
  readonly nativeConditions: readonly Condition[] | undefined;
  /** iptables gives each rule a counter, and uses no nft set. */
  readonly looksLikeIptables: boolean;
  readonly #statements: readonly Json[];

  constructor({ expr: statements, comment }: NftRuleData, table: TableScope) {
    const has = (kind: string): boolean => statements.some((statement) => isObject(statement) && kind in statement);
    this.clauses = clausesOf(statements, table);
    this.comment = comment;
    this.#statements = statements;
    this.isOpaque = has("xt");
    const matches = this.isOpaque ? statements.filter((statement) => isObject(statement) && "match" in statement) : [];
    this.nativeConditions =
      matches.length === 0 ? undefined : clausesOf([...matches, { accept: null }], table)[0]?.conditions;
    this.looksLikeIptables = has("counter") && !/"set":|"@/.test(JSON.stringify(statements));
  }

  get text(): string {
    return printRule(this.#statements, this.comment);
  }
}

function hookOf({ name: chain, hook, prio, type, policy, dev }: NftChain): Hook | undefined {
  if (hook === undefined) return undefined;
  const name = HOOKS.find((candidate) => candidate === hook);
  if (name === undefined || prio === undefined)
    throw new InputError(`the chain ${chain} lacks a field that nft always prints`);
  const translates = type === "nat";
  return { name, priority: prio, translates, policy: policy === "drop" ? "drop" : "accept", devices: dev };
}

function namedSetOf({ name, elem, stmt = [], size }: NftSet): [string, NamedSet] {
  const isFull = size !== undefined && elem.length >= size;
  return [name, { elements: elem, statements: stmt, isFull, ranges: new Map() }];
}

function inlineRule(rule: Json): NftRuleData {
  const { expr, comment } = asObject(rule);
  return { expr: asList(expr), comment: typeof comment === "string" ? comment : undefined };
}

/** The names of the sets and maps that these statements, or their inline chains, change. Unread ones may change `all`. */
function setsChangedBy(statements: readonly Json[], all: readonly string[]): readonly string[] {
  return statements.filter(isObject).flatMap((statement) => {
    if ("unread" in statement) return all;
    const body = statement.set ?? statement.map ?? statement.jump ?? statement.goto;
    if (!isObject(body)) return [];
    const name = body.set ?? body.map;
    if (typeof name === "string") return [name.slice(1)];
    return asList(body.rules).flatMap((rule) => (isObject(rule) ? setsChangedBy(asList(rule.expr), all) : []));
  });
}

function modelOf({ family, name, chains, sets, objects }: NftTable): Table {
  const table: Table = { dialect: "nftables", family, name, chains: new Map() };
  const setNames = sets.map((set) => set.name);
  const mayChangeSets = sets.length === 0 ? [] : chains.flatMap(({ rules }) => rules);
  let writtenIn = "";
  const scope: TableScope = {
    family,
    name,
    sets: new Map(sets.map(namedSetOf)),
    objects: new Map(objects.map((object) => [`${object.kind} ${object.name}`, object])),
    changedSets: new Set(mayChangeSets.flatMap(({ expr }) => setsChangedBy(expr, setNames))),
    addInlineChain(inner) {
      // No chain that nft can list has a NUL in its name.
      const chain: Chain = { table, name: `inline\0${table.chains.size}`, writtenIn, rules: [] };
      table.chains.set(chain.name, chain);
      for (const rule of inner) chain.rules.push(new NftRule(inlineRule(rule), scope));
      return chain.name;
    },
  };
  for (const chain of chains) table.chains.set(chain.name, { table, name: chain.name, hook: hookOf(chain), rules: [] });
  for (const chain of chains) {
    writtenIn = chain.name;
    for (const rule of chain.rules) table.chains.get(writtenIn)?.rules.push(new NftRule(rule, scope));
  }
  return table;
}

/** @public */
export function tableOf(table: NftTable): Table {
  try {
    return modelOf(table);
  } catch (error) {
    throw error instanceof RangeError ? new InputError("it is nested too deeply") : error;
  }
}

/** The tables in `nft -j` documents, less the dormant ones. */
export function parseNftables(documents: readonly string[]): Table[] {
  return tablesInListings(documents).map(tableOf);
}
