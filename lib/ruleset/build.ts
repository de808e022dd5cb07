// Short ways to write parts of the rule model, shared by both parsers.
import { isSubset, only, overlaps, type Range, type Ranges, rangesOf, span } from "../ip/ranges.ts";
import type { Action, Clause, Condition, Expression, Field, Operator, ValueTest } from "./model.ts";
import { ADDRESS_TYPE, ANY_VALUE, STATE } from "./values.ts";

const ZERO = only(0n);
const fields = new Map<Field, Expression>();

export function field(name: Field): Expression {
  const expression = fields.get(name) ?? { kind: "field", field: name };
  fields.set(name, expression);
  return expression;
}

export function constant(value: bigint | number): Expression {
  return { kind: "constant", value: BigInt(value) };
}

export function operation(left: Expression, operator: Operator, right: Expression): Expression {
  return { kind: "operation", operator, left, right };
}

export function oneOf([low, high]: Range): Expression {
  return low === high ? constant(low) : { kind: "oneOf", values: span(low, high) };
}

/** A value that differs between clients or moments, so that a test of it is settled only if all of `among` agree. */
export function varying(what: string, among: Ranges = ANY_VALUE): Expression {
  return { kind: "unknown", what, among };
}

type Variable = Extract<Expression, { kind: "variable" }>;

export function variable(name: string, otherwise: Expression = constant(0)): Variable {
  return { kind: "variable", name, otherwise };
}

export function assign({ name }: Variable, value: Expression, lasts = false): Action {
  return { kind: "assign", name, value, lasts };
}

/** `inside` where `key` is in `values`, else `outside`. */
export function select(key: Expression, values: Ranges, inside: Expression, outside: Expression): Expression {
  const elements = [
    { keys: [values], value: inside, text: () => "" },
    { keys: [ANY_VALUE], value: outside, text: () => "" },
  ];
  return { kind: "mapped", lookup: { keys: [key], elements } };
}

export function within(key: Expression, values: Ranges, negated = false): ValueTest {
  return { kind: "in", key, values, negated };
}

export function fromSet(condition: Condition, name: string, entries: number): Condition {
  return condition.kind === "in" ? { ...condition, set: { name, entries } } : condition;
}

export const MOST_ENTRIES_OF_SMALL_SET = 32;

export function isLargeSet(condition: Condition): boolean {
  return condition.kind === "in" && (condition.set?.entries ?? condition.values.length) > MOST_ENTRIES_OF_SMALL_SET;
}

export function equals(key: Expression, value: bigint | number, negated = false): Condition {
  return within(key, only(BigInt(value)), negated);
}

export function hasAnyBit(key: Expression, mask: bigint | number, negated = false): Condition {
  return within(operation(key, "&", constant(mask)), ZERO, !negated);
}

export function anyOf(options: readonly (readonly Condition[])[], negated = false): Condition {
  return { kind: "any", options, negated };
}

export const ALWAYS: Condition = equals(constant(0), 0);
export const NEVER: Condition = equals(constant(0), 1);
/** Holds for some connections and not for others. */
export const SOMETIMES: Condition = equals(oneOf([0n, 1n]), 1);
export const IS_TRACKED: Condition = hasAnyBit(field("connectionState"), STATE.invalid | STATE.untracked, true);

export function fixed(holds: boolean): Condition {
  return holds ? ALWAYS : NEVER;
}

export function unknownCondition(what: string): Condition {
  return equals({ kind: "unknown", what }, 1);
}

/** The usual result is certain, and the other one is in doubt. So a port that is usually open stays `open`. */
export function usually(holds: boolean, what: string): Condition {
  return anyOf([[SOMETIMES, equals(varying(what), 1)]], holds);
}

/** Whether the frame was addressed to us alone (`host`), to all, or to a group. */
export function isPacketType(type: string): Condition[] {
  const shared = { broadcast: ADDRESS_TYPE.broadcast, multicast: ADDRESS_TYPE.multicast };
  const addressType: Expression = { kind: "addressType", of: "destination" };
  if (type === "broadcast" || type === "multicast") return [equals(addressType, shared[type])];
  if (type !== "host" && type !== "unicast") return [NEVER];
  return Object.values(shared).map((value) => equals(addressType, value, true));
}

/** Each bit that a mask skips above its lowest one doubles the number of ranges. */
const MOST_SKIPPED_BITS = 15;
/** With more, the ranges are made only for a rule that packets reach, and count against the walk's budget. */
const FEW_SKIPPED_BITS = 4;

/** `key & mask` in `values`, as a plain set of keys where that is small enough, which the walk can split. */
export function maskedWithin(key: Expression, bits: number, mask: bigint, values: Ranges, negated: boolean): Condition {
  const digits = BigInt.asUintN(bits, mask).toString(2).padStart(bits, "0").replace(/0+$/, "");
  const skipped = digits.replaceAll("1", "").length;
  const period = digits.includes("1") ? bits - digits.indexOf("1") : bits;
  const unmask = (): ValueTest => within(key, keysWithin(bits, period, mask, values), negated);
  if (skipped <= FEW_SKIPPED_BITS) return unmask();
  const masked = within(operation(key, "&", constant(mask)), values, negated);
  return skipped > MOST_SKIPPED_BITS ? masked : { ...masked, unmask };
}

/** Above the lowest `period` bits, which hold the mask, the pattern only repeats. */
function keysWithin(bits: number, period: number, mask: bigint, values: Ranges): Ranges {
  const found: Range[] = [];
  const search = (start: bigint, freeBits: number): void => {
    const last = start | ((1n << BigInt(freeBits)) - 1n);
    const masked = span(start & mask, last & mask);
    if (isSubset(masked, values)) found.push([start, last]);
    else if (overlaps(masked, values)) {
      search(start, freeBits - 1);
      search(start | (1n << BigInt(freeBits - 1)), freeBits - 1);
    }
  };
  search(0n, period);
  const [step, end, repeated]: [bigint, bigint, Range[]] = [1n << BigInt(period), 1n << BigInt(bits), []];
  for (let base = 0n; base < end; base += step)
    for (const [low, high] of found) repeated.push([base + low, base + high]);
  return rangesOf(repeated);
}

function isVagueValue(key: Expression): boolean {
  if (key.kind === "operation") return isVagueValue(key.left);
  if (key.kind === "mapped") return key.lookup.elements[0]?.value.kind === "unknown";
  return key.kind === "unknown" || key.kind === "oneOf" || key.kind === "socket";
}

function isVague(condition: Condition): boolean {
  if (condition.kind === "any") return condition.options.some((option) => option.some(isVague));
  if (condition.kind === "member") return condition.lookup.keys.some(isVagueValue);
  return isVagueValue(condition.key);
}

const turnOf = (condition: Condition): number => (isVague(condition) ? 2 : Number(isLargeSet(condition)));

/** Vague conditions go last, so that they cast doubt only on packets that meet the others. Before them go large sets. */
export function clause(conditions: readonly Condition[], action: Action): Clause {
  if (conditions.includes(NEVER)) return { conditions: [NEVER], action };
  const needed = conditions.filter((condition) => condition !== ALWAYS);
  if (!needed.some(turnOf)) return { conditions: needed.slice(), action };
  return { conditions: needed.toSorted((a, b) => turnOf(a) - turnOf(b)), action };
}

export const ACCEPT: Action = { kind: "accept" };
export const DROP: Action = { kind: "drop" };

/** NETMAP: the network's bits from `network`, and the host's from the packet. */
export function sameHostIn([low, high]: Range, of: "source" | "destination"): Expression {
  return operation(operation(field(of), "&", constant(high - low)), "|", constant(low));
}
