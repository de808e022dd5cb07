// nft leaves out of its listing the matches that it takes for ones that it added itself, also where nothing else in the
// rule says as much: `meta nfproto ipv6 tcp dport 22 reject with tcp reset` is printed without its family. The kernel's
// own expressions still have them.
import { memoized } from "../../../lib/memoize.ts";
import { asList, isObject, type Json, type JsonObject } from "../../../lib/ruleset/nft/json.ts";
import { withTextRead } from "../../../lib/ruleset/nft/text.ts";
import { objectsOf } from "../dump/nft.ts";
import { CMP, CT, EXTHDR, jumpOf, type KernelExpression, type KernelRule, META, PAYLOAD } from "./expressions.ts";
import { type DataType, TYPES } from "./nft-constants.ts";
import { attemptDecoding } from "./values.ts";

type Key = readonly [left: JsonObject, type: DataType];

const ARPHRD_ETHER = 1;
const LINK_TYPE: DataType = { size: 2, read: (value) => (value.hostNumber() === ARPHRD_ETHER ? "ether" : null) };
const ETHER_TYPE: Key = [{ meta: { key: "protocol" } }, TYPES.etherType];

/** By the expression that loads them: its name, and its key or its header and offset. */
const HIDEABLE: ReadonlyMap<string, Key> = new Map<string, Key>([
  ["meta 1", ETHER_TYPE],
  ["meta 8", [{ meta: { key: "iiftype" } }, LINK_TYPE]],
  ["meta 15", [{ meta: { key: "nfproto" } }, TYPES.family]],
  ["ct 7", [{ ct: { key: "l3proto" } }, TYPES.family]],
  ["ct 10", [{ ct: { key: "protocol" } }, TYPES.protocol]],
  ["payload 0 12", ETHER_TYPE],
]);

/** What, in a rule's JSON, keeps it to one family already. */
const SAYS_IPV4 = /"(protocol|family|type)":"(ip|icmp|igmp)"/;
const SAYS_IPV6 = /"(protocol|family|type)":"(ip6|icmpv6)"/;
const SAYS_FAMILY: ReadonlyMap<Json, RegExp> = new Map([
  ["ipv4", SAYS_IPV4],
  ["ip", SAYS_IPV4],
  ["ipv6", SAYS_IPV6],
  ["ip6", SAYS_IPV6],
]);

/** The attribute that makes each of these store a value, and not load one. */
const SOURCE_REGISTERS: Readonly<Record<string, number>> = {
  meta: META.SREG,
  ct: CT.SREG,
  payload: PAYLOAD.SREG,
  exthdr: EXTHDR.SREG,
};
const STORING_STATEMENTS = ["mangle", "set", "map", "meter", "notrack"];

interface Hideable {
  readonly left: JsonObject;
  readonly right: Json;
  /** How many of the rule's statements have stored something before it. */
  readonly after: number;
}

/** What is kept of a rule in the kernel. */
export interface RuleOutline {
  readonly handle: number;
  readonly hideable: readonly Hideable[];
  readonly jump: string | undefined;
}

function stores({ name, data }: KernelExpression): boolean {
  const source = SOURCE_REGISTERS[name];
  return source === undefined ? name === "dynset" || name === "notrack" : data.get(source) !== undefined;
}

function loaded({ name, data }: KernelExpression): string {
  const parts =
    name === "payload" ? [PAYLOAD.BASE, PAYLOAD.OFFSET] : name === "meta" || name === "ct" ? [META.KEY] : [];
  return [name, ...parts.map((part) => data.get(part)?.number())].join(" ");
}

export function outlineOfRule(rule: KernelRule): RuleOutline {
  const hideable: Hideable[] = [];
  let after = 0;
  for (const [index, expression] of rule.expressions.entries()) {
    const next = rule.expressions[index + 1];
    if (stores(expression)) after++;
    else if (next?.name === "cmp" && next.data.get(CMP.OP)?.number() === 0) {
      const [left, type] = HIDEABLE.get(loaded(expression)) ?? [];
      const value = next.data.get(CMP.DATA)?.get(1);
      const right = type && value?.length === type.size ? attemptDecoding(() => type.read(value)) : undefined;
      if (left && right) hideable.push({ left, right, after });
    }
  }
  return { handle: rule.handle, hideable, jump: jumpOf(rule) };
}

function keyOf(left: Json | undefined): string | undefined {
  if (!isObject(left)) return undefined;
  return isObject(left.meta) ? `meta ${left.meta.key}` : isObject(left.ct) ? `ct ${left.ct.key}` : undefined;
}

/** The statements among which the match stood: those between two that store something, the later one included. */
function stretchOf(statements: readonly Json[], { after }: Hideable): [start: number, end: number] {
  const storing = [...statements.keys()].filter((index) => {
    const statement = statements[index];
    return isObject(statement) && STORING_STATEMENTS.some((kind) => kind in statement);
  });
  const start = after === 0 ? 0 : (storing[after - 1] ?? statements.length - 2) + 1;
  return [start, (storing[after] ?? statements.length) + 1];
}

function isShown({ left, right }: Hideable, statements: readonly Json[], tableFamily: Json | undefined): boolean {
  const matches = statements.flatMap((one) => (isObject(one) && isObject(one.match) ? [one.match] : []));
  if (matches.some((match) => match.op === "==" && match.right === right && keyOf(match.left) === keyOf(left)))
    return true;
  // A match on the connection also asks that there is one.
  const saysIt = "meta" in left ? SAYS_FAMILY.get(right) : undefined;
  const own = statements.filter((one) => inlineRulesOf(one) === undefined);
  return saysIt?.test(JSON.stringify([{ family: tableFamily }, own])) === true;
}

function inlineRulesOf(statement: Json | undefined): readonly Json[] | undefined {
  const body = isObject(statement) ? (statement.jump ?? statement.goto) : undefined;
  return isObject(body) && body.rules !== undefined ? asList(body.rules) : undefined;
}

function withMatch(statements: readonly Json[], hideable: Hideable, tableFamily: Json | undefined): readonly Json[] {
  const { left, right } = hideable;
  const [start, end] = stretchOf(statements, hideable);
  if (isShown(hideable, statements.slice(0, end), tableFamily)) return statements;
  return statements.toSpliced(start, 0, { match: { op: "==", left, right } });
}

/** Gives the rules of a chain in the kernel, in their order. */
type RulesOf = (chain: string) => readonly RuleOutline[];

/** The very same rule, if nft has hidden nothing in it. */
function restored(rule: Json, outline: RuleOutline | undefined, family: Json | undefined, rulesOf: RulesOf): Json {
  if (!isObject(rule) || outline === undefined) return rule;
  const listed = withTextRead(asList(rule.expr));
  // Text that was not read may stand for any number of statements, and of an inline chain's rules.
  if (listed.some((statement) => isObject(statement) && "unread" in statement)) return rule;
  let expr = outline.hideable.reduce((statements, one) => withMatch(statements, one, family), listed);
  const last = expr.at(-1);
  const inner = inlineRulesOf(last);
  if (isObject(last) && inner !== undefined && outline.jump !== undefined) {
    const outlines = rulesOf(outline.jump);
    const rules = inner.map((one, index) => restored(one, outlines[index], family, rulesOf));
    if (rules.some((one, index) => one !== inner[index]))
      expr = expr.with(-1, { ["jump" in last ? "jump" : "goto"]: { rules } });
  }
  return expr === listed ? rule : { ...rule, expr };
}

/** A document of `nft -j`, with the matches that nft has left out. */
export function withHiddenMatches(document: string, rulesOf: RulesOf): string {
  const objects = objectsOf(document);
  const byHandle = memoized((chain: string) => new Map(rulesOf(chain).map((one) => [one.handle, one])));
  const nftables = objects.map((object) => {
    const { rule } = object;
    if (!isObject(rule) || typeof rule.chain !== "string") return object;
    const whole = restored(rule, byHandle(rule.chain).get(Number(rule.handle)), rule.family, rulesOf);
    return whole === rule ? object : { rule: whole };
  });
  return nftables.some((object, index) => object !== objects[index]) ? JSON.stringify({ nftables }) : document;
}
