// The elements of an nf_tables set or map, as `nft -j` lists them.
import type { Json, JsonObject } from "../../../lib/ruleset/nft/json.ts";
import type { InPlace } from "../../netlink/in-place.ts";
import { expressionIn, type KernelExpression, LIMIT, numberIn, type RuleVerdict, verdictIn } from "./expressions.ts";
import { type DataType, inPlace, rangeOf, tupleOf, typesNumbered } from "./nft-constants.ts";
import { attemptDecoding, commentIn, required, Undecodable } from "./values.ts";

const SET = { NAME: 2, FLAGS: 3, KEY_TYPE: 4, KEY_LENGTH: 5, DATA_TYPE: 6, DESCRIPTION: 9 } as const;
const SET_FLAG = { ANONYMOUS: 0x1, INTERVAL: 0x4, MAP: 0x8, TIMEOUT: 0x10, OBJECT: 0x40, CONCAT: 0x80 } as const;
const ELEMENT = { KEY: 1, DATA: 2, FLAGS: 3, EXPIRATION: 5, USERDATA: 6, KEY_END: 10 } as const;
const ELEMENT_FLAG = { INTERVAL_END: 0x1, CATCH_ALL: 0x2 } as const;
/** The attributes that hold one statement, and a list of them. */
export const STATEMENTS_OF = { set: [17, 18], element: [7, 11], update: [7, 10] } as const;
const VERDICT_TYPE = 0xffffff00;
const LIMIT_UNITS: Readonly<Record<number, string>> = { 1: "second", 60: "minute", 3600: "hour", 86400: "day" };

export interface SetDescription {
  readonly name: string;
  readonly isAnonymous: boolean;
  readonly isMap: boolean;
  readonly hasTimeouts: boolean;
  /** Each range is stored as two elements: its start, and the value after its end. */
  readonly hasBoundaries: boolean;
  readonly keyType: number;
  readonly keyLength: number;
  readonly dataType: number | undefined;
  readonly size: number | undefined;
  /** Undefined for a map of objects, or if one of its statements cannot be decoded. */
  readonly statements: readonly JsonObject[] | undefined;
}

/** Those that keep state, and so may also belong to a set or an element. */
export function statefulStatement({ name, data }: KernelExpression): JsonObject {
  const inverted = (type: number): JsonObject => ((data.get(type)?.number() ?? 0) & 1 ? { inv: true } : {});
  if (name === "counter" || name === "last") return { [name]: null };
  if (name === "connlimit") return { "ct count": { val: numberIn(data, 1), ...inverted(2) } };
  if (name === "quota") return { quota: { val: numberIn(data, 1), val_unit: "bytes", ...inverted(2) } };
  if (name !== "limit") throw new Undecodable();
  const unit = data.get(LIMIT.TYPE)?.number() ? { rate_unit: "bytes" } : {};
  const per = LIMIT_UNITS[numberIn(data, LIMIT.UNIT)] ?? "week";
  return { limit: { rate: numberIn(data, LIMIT.RATE), per, ...unit, ...inverted(LIMIT.FLAGS) } };
}

export function statementsIn(attributes: InPlace, [single, list]: readonly [number, number]): JsonObject[] {
  const sole = attributes.get(single);
  return (sole ? [sole] : (attributes.get(list)?.items() ?? [])).map(expressionIn).map(statefulStatement);
}

export function describeSet(attributes: InPlace): SetDescription {
  const flags = attributes.get(SET.FLAGS)?.number() ?? 0;
  return {
    name: attributes.get(SET.NAME)?.text() ?? "",
    isAnonymous: (flags & SET_FLAG.ANONYMOUS) !== 0,
    isMap: (flags & SET_FLAG.MAP) !== 0,
    hasTimeouts: (flags & SET_FLAG.TIMEOUT) !== 0,
    hasBoundaries: (flags & (SET_FLAG.INTERVAL | SET_FLAG.CONCAT)) === SET_FLAG.INTERVAL,
    keyType: attributes.get(SET.KEY_TYPE)?.number() ?? 0,
    keyLength: attributes.get(SET.KEY_LENGTH)?.number() ?? 0,
    dataType: attributes.get(SET.DATA_TYPE)?.number(),
    size: attributes.get(SET.DESCRIPTION)?.get(1)?.number(),
    statements:
      flags & SET_FLAG.OBJECT ? undefined : attemptDecoding(() => statementsIn(attributes, STATEMENTS_OF.set)),
  };
}

export function verdictJson({ kind, chain }: RuleVerdict): JsonObject {
  return { [kind]: chain === undefined ? null : { target: chain } };
}

/** What an element has beside its key. Most have nothing. */
interface Details {
  readonly comment?: string | undefined;
  readonly limits: readonly JsonObject[];
  readonly data?: Json | undefined;
  readonly jump?: string | undefined;
}

const CATCH_ALL = '"*"';
/** After a boundary's bytes. One range's end sorts before the next one's start. */
const [ENDS, STARTS] = ["0", "1"];

/** The list of elements in a dump's or an announcement's message. */
export function elementsIn(message: InPlace): InPlace[] {
  return message.get(3)?.items() ?? [];
}

/** In milliseconds. Undefined for one that stays. */
export function timeLeftOf(element: InPlace): number | undefined {
  return element.get(ELEMENT.EXPIRATION)?.number();
}

/** A set's elements, which can be added and removed one by one. Each method may throw `Undecodable`. */
export class Elements {
  readonly #set: SetDescription;
  readonly #keyTypes: readonly DataType[];
  readonly #dataTypes: readonly DataType[];
  /** By the key as JSON, or a boundary's bytes in hex. */
  readonly #entries = new Map<string, Details | undefined>();

  /** An anonymous set does not say the types of its keys, so the rule that uses it gives them. */
  constructor(set: SetDescription, keyTypes: readonly DataType[] = typesNumbered(set.keyType)) {
    required(set.statements);
    if (set.hasBoundaries && (keyTypes.length > 1 || !keyTypes[0]?.isOrdered)) throw new Undecodable();
    this.#set = set;
    this.#keyTypes = keyTypes;
    this.#dataTypes = set.dataType === undefined || set.dataType === VERDICT_TYPE ? [] : typesNumbered(set.dataType);
  }

  get count(): number {
    return this.#entries.size;
  }

  add(element: InPlace): void {
    this.#entries.set(this.#idOf(element), this.#detailsOf(element));
  }

  remove(element: InPlace): void {
    this.#entries.delete(this.#idOf(element));
  }

  /** For a verdict map: each key as JSON, with the chain that it leads to. */
  jumps(): [key: string, chain: string][] {
    const jumps: [string, string][] = [];
    if (this.#set.dataType !== VERDICT_TYPE) return jumps;
    for (const [id, details] of this.#entries) if (details?.jump !== undefined) jumps.push([id, details.jump]);
    return jumps;
  }

  /** As a JSON list. Its order does not depend on the order in which they came. */
  text(): string {
    const ids = [...this.#entries.keys()].sort();
    const items: string[] = [];
    for (const [index, id] of ids.entries()) {
      const isBoundary = this.#set.hasBoundaries && id !== CATCH_ALL;
      if (isBoundary && id.endsWith(ENDS)) continue;
      items.push(itemText(isBoundary ? this.#rangeText(id, ids[index + 1]) : id, this.#entries.get(id)));
    }
    return `[${items.join(",")}]`;
  }

  #idOf(element: InPlace): string {
    const flags = element.get(ELEMENT.FLAGS)?.number() ?? 0;
    if (flags & ELEMENT_FLAG.CATCH_ALL) return CATCH_ALL;
    const key = required(element.get(ELEMENT.KEY)?.get(1));
    if (this.#set.hasBoundaries)
      return key.bytes().toString("hex") + (flags & ELEMENT_FLAG.INTERVAL_END ? ENDS : STARTS);
    const sole = this.#keyTypes.length === 1 && this.#keyTypes[0]?.size === key.length ? this.#keyTypes[0] : undefined;
    const end = element.get(ELEMENT.KEY_END)?.get(1);
    return JSON.stringify(sole && !end ? sole.read(key) : tupleOf(this.#keyTypes, key, end));
  }

  #detailsOf(element: InPlace): Details | undefined {
    const data = this.#set.isMap ? element.get(ELEMENT.DATA) : undefined;
    const comment = commentIn(element.get(ELEMENT.USERDATA));
    const hasStatements = STATEMENTS_OF.element.some((type) => element.get(type));
    const limits = hasStatements ? statementsIn(element, STATEMENTS_OF.element).filter(isLimit) : [];
    if (data === undefined) return comment === undefined && limits.length === 0 ? undefined : { comment, limits };
    const verdict = verdictIn(data);
    if (verdict !== undefined) return { comment, limits, data: verdictJson(verdict), jump: verdict.chain };
    return { comment, limits, data: tupleOf(this.#dataTypes, required(data.get(1))) };
  }

  /** The last range has no end if it reaches the highest value. */
  #rangeText(start: string, next: string | undefined): string {
    const digits = start.length - 1;
    const after = next === undefined ? 16n ** BigInt(digits) : BigInt(`0x${next.slice(0, -1)}`);
    const [low, high] = [start.slice(0, -1), (after - 1n).toString(16).padStart(digits, "0")];
    const bytesOf = (hex: string): InPlace => inPlace(Buffer.from(hex, "hex"));
    const type = required(this.#keyTypes[0]);
    return JSON.stringify(low === high ? type.read(bytesOf(low)) : rangeOf(type, bytesOf(low), bytesOf(high)));
  }
}

function isLimit(statement: JsonObject): boolean {
  return !("counter" in statement || "last" in statement);
}

function itemText(key: string, details: Details | undefined): string {
  if (details === undefined) return key;
  const { comment, limits, data } = details;
  const isBare = comment === undefined && limits.length === 0;
  const element = isBare ? key : JSON.stringify({ elem: Object.assign({ val: JSON.parse(key), comment }, ...limits) });
  return data === undefined ? element : `[${element},${JSON.stringify(data)}]`;
}
