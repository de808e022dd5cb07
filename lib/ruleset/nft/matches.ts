// nft's comparisons, for the first packet of a connection.
import { only, type Ranges, span } from "../../ip/ranges.ts";
import {
  ALWAYS,
  anyOf,
  equals,
  fromSet,
  hasAnyBit,
  IS_TRACKED,
  isPacketType,
  maskedWithin,
  NEVER,
  varying,
  within,
} from "../build.ts";
import { IS_FAMILY, IS_PROTOCOL, LABELS, SEGMENT_SIZE, SOME_SENDER } from "../first-packet.ts";
import { isOnList } from "../lists.ts";
import type { Condition } from "../model.ts";
import { Unsupported } from "../values.ts";
import { constantRange, constantValue, EVERYTHING, widthOf } from "./constants.ts";
import {
  expressionOf,
  isChanged,
  isNeverInSyn,
  isSetReference,
  listEntry,
  namedSet,
  partsOf,
  passesByChance,
  rangesIn,
  setOf,
} from "./expressions.ts";
import { asList, asObject, asText, isObject, type Json, type JsonObject, tagged } from "./json.ts";
import type { Typed } from "./keys.ts";
import { printNft } from "./print.ts";
import type { GuardScope } from "./scope.ts";

function keyWithin({ expression, type }: Typed, values: Ranges, negated: boolean): Condition {
  const isSplittable = type === "port" || type === "ipv4" || type === "ipv6";
  if (
    isSplittable &&
    expression.kind === "operation" &&
    expression.operator === "&" &&
    expression.right.kind === "constant"
  ) {
    return maskedWithin(expression.left, widthOf(type), expression.right.value, values, negated);
  }
  return within(expression, values, negated);
}

/** What `exists` or `missing` asks for. Undefined for any other value. */
function presenceAsked(right: Json | undefined, takesNumber: boolean): boolean | undefined {
  // nft 1.1.3 takes the boolean of later versions for a prefix: {"prefix": {"addr": false, "len": 8}}.
  const value =
    isObject(right) && isObject(right.prefix) && typeof right.prefix.addr === "boolean" ? right.prefix.addr : right;
  if (typeof value === "boolean") return value;
  return takesNumber && (value === 0 || value === "0") ? false : undefined;
}

/** Whether the header, option or chunk is in our packet. Undefined for other kinds of expression. */
function presenceOf(left: Json | undefined, { guards }: GuardScope): Condition[] | undefined {
  const [kind, body] = tagged(left);
  if (!isObject(body)) return undefined;
  switch (kind) {
    case "exthdr":
    case "ip option":
      guards.push(IS_FAMILY[kind === "exthdr" ? "ip6" : "ip"]);
      return [NEVER];
    case "sctp chunk":
      return [body.name === "init" ? IS_PROTOCOL.sctp : NEVER];
    case "tcp option":
      if (body.name === "maxseg") return [IS_PROTOCOL.tcp, equals(SEGMENT_SIZE, 0, true)];
      return [IS_PROTOCOL.tcp, isNeverInSyn(body) ? NEVER : equals(varying(`the client's ${printNft(left)}`), 1)];
    // Anti-spoofing: a source is taken to arrive where it should.
    case "fib":
      return body.result !== "type" && asList(body.flags).includes("saddr") ? [ALWAYS] : undefined;
    default:
      return undefined;
  }
}

/** Comparisons whose answer does not come from a field's value. */
function specialMatch({ op, left, right }: JsonObject, scope: GuardScope): Condition | undefined {
  const [kind, body] = tagged(left);
  const negated = op === "!=";
  if (!isObject(body)) return undefined;
  const asked = presenceAsked(right, body.field === undefined && body.base === undefined);
  const presence = asked === undefined ? undefined : presenceOf(left, scope);
  if (presence !== undefined) return anyOf([presence], asked === negated);
  if (kind === "ct" && body.key === "label" && op === "in") return anyOf([[IS_TRACKED, equals(LABELS, 1)]]);
  if (kind !== "meta") return undefined;
  // These may be compared with names, which only the node can look up.
  if (body.key === "skuid" || body.key === "skgid") return SOME_SENDER;
  if (body.key !== "pkttype") return undefined;
  const types = isObject(right) ? asList(right.set) : [right];
  return anyOf(
    types.map((type) => isPacketType(asText(type))),
    negated,
  );
}

function membership(left: Json | undefined, set: Json | undefined, negated: boolean, scope: GuardScope): Condition {
  const listed = (isNegated: boolean): Condition => {
    if (partsOf(left).length > 1 || (!negated && passesByChance(set, scope)))
      return { kind: "member", lookup: setOf(left, set, scope, !negated), negated: isNegated };
    const key = expressionOf(left, scope);
    const condition = keyWithin(key, rangesIn(set, key.type, scope, !negated), isNegated);
    const named = namedSet(set, scope);
    return named ? fromSet(condition, asText(set).slice(1), named.elements.length) : condition;
  };
  return isChanged(set, scope) ? isOnList(listEntry(set, left, scope), listed(false), negated) : listed(negated);
}

export function matchOf(match: JsonObject, scope: GuardScope): Condition {
  const { op, left, right } = match;
  const negated = op === "!=";
  const special = specialMatch(match, scope);
  if (special !== undefined) return special;
  if (isSetReference(right)) return membership(left, right, negated, scope);
  if (partsOf(left).length > 1) return membership(left, { set: [asObject(right)] }, negated, scope);
  const key = expressionOf(left, scope);
  const isFlags = key.type === "state" || key.type === "status" || key.type === "tcpFlags";
  if ((op === "in" && isFlags) || op === "!")
    return hasAnyBit(key.expression, constantValue(right, key.type), op === "!");
  // `ct state != established,related` asks that neither is set. A single flag is compared whole.
  if (negated && isFlags && Array.isArray(right) && key.type !== "tcpFlags")
    return hasAnyBit(key.expression, constantValue(right, key.type), true);
  const [low, high] = constantRange(right, key.type);
  const values = new Map<Json | undefined, Ranges>([
    ["<", span(0n, low - 1n)],
    ["<=", span(0n, high)],
    [">", span(high + 1n, EVERYTHING[1])],
    [">=", span(low, EVERYTHING[1])],
  ]).get(op);
  if (values === undefined && op !== "==" && op !== "in" && !negated) throw new Unsupported();
  return keyWithin(key, values ?? (low === high ? only(low) : span(low, high)), negated);
}
