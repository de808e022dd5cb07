// The statements that keep state. They may also belong to a set's element, or be named objects of a table.
import type { JsonObject } from "../../../lib/ruleset/nft/json.ts";
import type { InPlace } from "../../netlink/in-place.ts";
import { expressionIn, type KernelExpression, LIMIT, numberIn } from "./expressions.ts";
import { attemptDecoding, Undecodable } from "./values.ts";

const OBJECT = { NAME: 2, TYPE: 3, DATA: 4 } as const;
/** By the object's type, the statement that refers to one. */
// biome-ignore format: a table
export const OBJECT_KINDS = [
  undefined, "counter", "quota", "ct helper", "limit", "ct count", "tunnel", "ct timeout", "secmark", "ct expectation", "synproxy",
];
const PERIODS: Readonly<Record<number, string>> = { 1: "second", 60: "minute", 3600: "hour", 86400: "day" };

function inLargestUnit(bytes: number): [number, string] {
  const power = [2, 1].find((one) => bytes > 0 && bytes % 1024 ** one === 0) ?? 0;
  return [bytes / 1024 ** power, `${["", "k", "m"][power]}bytes`];
}

function bodyOf(kind: string, data: InPlace): JsonObject {
  const inverted = (type: number): JsonObject => ((data.get(type)?.number() ?? 0) & 1 ? { inv: true } : {});
  if (kind === "ct count") return { val: numberIn(data, 1), ...inverted(2) };
  if (kind !== "quota" && kind !== "limit") throw new Undecodable();
  const [amount, unit] = inLargestUnit(numberIn(data, 1));
  if (kind === "quota") return { val: amount, val_unit: unit, ...inverted(2) };
  const rate = data.get(LIMIT.TYPE)?.number()
    ? { rate: amount, rate_unit: unit }
    : { rate: numberIn(data, LIMIT.RATE) };
  const per = PERIODS[numberIn(data, LIMIT.UNIT)] ?? "week";
  return { ...rate, per, burst: data.get(LIMIT.BURST)?.number() ?? 0, ...inverted(LIMIT.FLAGS) };
}

/** Throws `Undecodable` for any other expression. */
export function statefulStatement({ name, data }: KernelExpression): JsonObject {
  if (name === "counter" || name === "last") return { [name]: null };
  const kind = name === "connlimit" ? "ct count" : name;
  return { [kind]: bodyOf(kind, data) };
}

/** `single` is the attribute that holds one statement, and `list` the one that holds several. */
export function statementsIn(attributes: InPlace, single: number, list: number): JsonObject[] {
  const sole = attributes.get(single);
  return (sole ? [sole] : (attributes.get(list)?.items() ?? [])).map(expressionIn).map(statefulStatement);
}

/** Undefined for an object whose settings decide nothing, and for one that is damaged. */
export function decodeObject(attributes: InPlace): { kind: string; name: string; body: JsonObject } | undefined {
  const [kind, name] = [OBJECT_KINDS[attributes.get(OBJECT.TYPE)?.number() ?? 0], attributes.get(OBJECT.NAME)?.text()];
  const data = attributes.get(OBJECT.DATA);
  if (kind === undefined || name === undefined || data === undefined) return undefined;
  return attemptDecoding(() => ({ kind, name, body: bodyOf(kind, data) }));
}
