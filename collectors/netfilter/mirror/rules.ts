// One chain's rules, read from the kernel and decoded, whether nft or iptables-nft wrote them.
import { hash } from "node:crypto";
import { entryOf } from "../../../lib/memoize.ts";
import type { Extension } from "../../../lib/ruleset/iptables/extensions.ts";
import { printIptablesRule } from "../../../lib/ruleset/iptables/print.ts";
import { isIptablesTable } from "../../../lib/ruleset/iptables/tables.ts";
import { type Json, type JsonObject, tagged } from "../../../lib/ruleset/nft/json.ts";
import type { NftChain, NftRuleData } from "../../../lib/ruleset/nft/schema.ts";
import { InPlace } from "../../netlink/in-place.ts";
import { EXTENSION, jumpOf, type KernelExpression, type KernelRule, ruleIn } from "../decode/expressions.ts";
import { decodeOptions } from "../decode/extensions.ts";
import { Elements, elementsIn, type SetDescription } from "../decode/nft-elements.ts";
import { decodeNftRule, type RuleSurroundings } from "../decode/nft-rule.ts";
import type { ChainOutline } from "./chains.ts";
import type { Blank, ChainWithBlanks, Phrasebook } from "./phrasebook.ts";
import { choosesEndpoint, clusterIpOfRule, type Jump } from "./relevance.ts";
import type { SetMirror } from "./sets.ts";
import type { TableSource } from "./source.ts";

export interface ReadChain {
  outline: ChainOutline | undefined;
  facts: NftChain;
  /** To chains that choose an endpoint. */
  readonly jumps: Jump[];
  /** The named sets that it uses, and those of them that it changes as packets pass. */
  readonly sets: string[];
  readonly changedSets: string[];
  namesInterfaces: boolean;
  hasExtension: boolean;
  /** Of a long chain, by digest: the rules that decode the same whatever else the node holds. */
  decoded?: Map<string, DecodedRule>;
}

interface DecodedRule {
  readonly facts: NftRuleData;
  readonly jump: Jump | undefined;
  readonly hasExtension: boolean;
}

/** A shorter chain is decoded again in less time than digests would save. */
const LONG_CHAIN = 32;

/** Of all but its handle and its counts, so that a rule that is written again is still known. It clears the counts. */
function digestOf({ expressions, comment }: KernelRule): string | undefined {
  const [first, last] = [expressions[0], expressions.at(-1)];
  if (!first || !last || last.name === "" || first.data.length === 0 || last.data.length === 0) return undefined;
  for (const { name, data } of expressions) if (name === "counter") data.buffer.fill(0, data.start, data.end);
  const digest = hash("sha256", first.data.buffer.subarray(first.data.start, last.data.end), "base64");
  return [digest, first.name, comment].join();
}

interface Tools {
  readonly sets: SetMirror;
  readonly phrasebook: Phrasebook;
  readonly outlines: ReadonlyMap<string, ChainOutline>;
  readonly interfaceNames: ReadonlyMap<number, string>;
}

export function createChainReader(
  { table, kernel }: TableSource,
  { sets, phrasebook, outlines, interfaceNames }: Tools,
): (name: string, earlier: ReadChain["decoded"]) => ChainWithBlanks & { readonly chain: ReadChain } {
  const family = table.family === "ip" ? 4 : table.family === "ip6" ? 6 : undefined;
  const canAskIptables = isIptablesTable(table.family, table.name);
  /** By their bytes. Thousands of rules share the same few extensions. */
  const extensions = new Map<string, { xt: Extension }>();
  /** What is being decoded. `blanks` is undefined in an inline chain, which iptables does not list. */
  let chain: ReadChain;
  let place: { readonly rule: KernelRule; readonly index: number; readonly blanks: Blank[] | undefined };
  /** Counts the times that decoding took more than a rule's own bytes. */
  let borrowings = 0;

  function extension(expression: KernelExpression): JsonObject {
    const { data } = expression;
    const nameOf = (one: KernelExpression): string => one.data.get(EXTENSION.NAME)?.text() ?? "";
    const xt: Extension = { type: expression.name === "match" ? "match" : "target", name: nameOf(expression) };
    const [revision, info] = [data.get(EXTENSION.REVISION)?.number() ?? 0, data.get(EXTENSION.INFO)];
    if (family === undefined || info === undefined) return { xt };
    const decoded = (): { xt: Extension } => ({
      xt: { type: xt.type, name: xt.name, options: decodeOptions(xt, revision, info, family) },
    });
    if (xt.name === "comment") return decoded();
    // An ipset is named by a number, which a later set may take over.
    const scope = xt.name === "set" || xt.name === "SET" ? place.rule.handle : "";
    const key = `${xt.type} ${xt.name} ${revision} ${scope} ${info.buffer.toString("latin1", info.start, info.end)}`;
    const known = entryOf(extensions, key, () => {
      const phrase = phrasebook.get(key);
      return phrase === undefined ? decoded() : { xt: phrase };
    });
    if (known.xt.options === undefined || phrasebook.get(key) !== undefined) borrowings++;
    if (known.xt.options !== undefined || !canAskIptables) return known;
    const namesakes = place.rule.expressions.filter((one) => one.name === xt.type && nameOf(one) === xt.name);
    place.blanks?.push({ statement: known, key, rule: place.index, ordinal: namesakes.indexOf(expression) });
    return known;
  }

  const surroundings: RuleSurroundings = {
    family: table.family,
    describe(set): SetDescription {
      borrowings++;
      return sets.describe(set, surroundings.interfaceName);
    },
    extension,
    interfaceName(index): string | undefined {
      borrowings++;
      chain.namesInterfaces = true;
      return interfaceNames.get(index);
    },
    use(set, keyTypes, changesIt): Json {
      if (changesIt) chain.changedSets.push(set.name);
      if (!set.isAnonymous) {
        chain.sets.push(set.name);
        return `@${set.name}`;
      }
      const elements = new Elements(set, keyTypes);
      kernel.elements(table, set.name, (message) => {
        for (const element of elementsIn(message)) elements.add(element);
      });
      for (const [, target] of elements.jumps()) if (choosesEndpoint(target)) chain.jumps.push({ chain: target });
      return { set: elements.list() };
    },
  };

  function decodeRule(name: string, rule: KernelRule): DecodedRule {
    // The copy holds no spare capacity, which counts over thousands of rules.
    const expr = decodeNftRule(rule, surroundings).slice();
    const facts = rule.comment === undefined ? { expr } : { expr, comment: rule.comment };
    const target = jumpOf(rule);
    if (target !== undefined && outlines.get(target)?.isInline) {
      borrowings++;
      expr[expr.length - 1] = { [tagged(expr.at(-1))[0]]: { rules: readRules(target, [], undefined) } };
    }
    const isToEndpoint = target !== undefined && choosesEndpoint(target);
    return {
      facts,
      jump: isToEndpoint ? { chain: target, clusterIp: clusterIpOfRule(name, facts) } : undefined,
      hasExtension: rule.expressions.some((one) => one.name === "match" || one.name === "target"),
    };
  }

  function readRules(
    name: string,
    handles: number[],
    blanks: Blank[] | undefined,
    earlier?: ReadChain["decoded"],
  ): NftRuleData[] {
    // A rule's sets are asked for while it is decoded, which cannot be done in the middle of a dump.
    const copies: InPlace[] = [];
    kernel.rules(table, name, (rule) => copies.push(new InPlace(Buffer.from(rule.bytes()), 0, rule.length)));
    const kept = blanks && copies.length >= LONG_CHAIN ? new Map<string, DecodedRule>() : undefined;
    if (kept) chain.decoded = kept;
    return copies.map((copy, index) => {
      const rule = ruleIn(copy);
      place = { rule, index, blanks };
      handles.push(rule.handle);
      const [digest, borrowed] = [kept && digestOf(rule), borrowings];
      // Twins stay two objects, as they are when first read.
      const key = digest !== undefined && !kept?.has(digest) ? digest : undefined;
      const decoded = (key !== undefined && earlier?.get(key)) || decodeRule(name, rule);
      if (key !== undefined && borrowings === borrowed) kept?.set(key, decoded);
      if (decoded.jump) chain.jumps.push(decoded.jump);
      chain.hasExtension ||= decoded.hasExtension;
      return decoded.facts;
    });
  }

  return (name, earlier) => {
    const outline = outlines.get(name);
    const [handles, blanks]: [number[], Blank[]] = [[], []];
    const facts = { name, rules: [] };
    chain = { outline, facts, jumps: [], sets: [], changedSets: [], namesInterfaces: false, hasExtension: false };
    const rules = readRules(name, handles, blanks, earlier);
    chain.facts = { name, ...outline?.base, rules };
    return { chain, handles, blanks, hasNativeRule: () => !rules.every(printIptablesRule) };
  };
}
