// The registers through which a rule's expressions pass values on, holding what each value is in place of the value.
import type { Json } from "../../../lib/ruleset/nft/json.ts";
import type { InPlace } from "../../netlink/in-place.ts";
import { numberIn } from "./expressions.ts";
import { constantOf, type DataType, numberType, rangeOf, wordsIn } from "./nft-constants.ts";
import { type Operand, unreadOperand } from "./nft-operands.ts";
import { Undecodable } from "./values.ts";

const WORDS = 16;

interface Content {
  readonly operand: Operand;
  /** A constant takes its type from the expression that reads it. */
  readonly constant?: InPlace | undefined;
  /** A map's data may be several values, or the ends of a range. */
  readonly parts?: number | undefined;
}

interface Held extends Content {
  readonly first: number;
  readonly words: number;
}

const UNKNOWN: Held = { operand: unreadOperand("a value that is not decoded"), first: -1, words: 1 };

/** Registers 1 to 4 are 16 bytes wide, and share their place with the 4-byte registers that start at 8. */
function wordOf(data: InPlace, attribute: number): number {
  const register = numberIn(data, attribute);
  const word = register < 8 ? (register - 1) * 4 : register - 8;
  if (word < 0 || word >= WORDS) throw new Undecodable();
  return word;
}

/** Each method takes an expression's data, and the attribute of it that names a register. */
export class Registers {
  #words: (Held | undefined)[] = [];

  clear(): void {
    this.#words = [];
  }

  put(data: InPlace, attribute: number, content: Content, length = content.operand.type.size): undefined {
    const first = wordOf(data, attribute);
    const { operand, constant, parts } = content;
    const held = { operand, constant, parts, first, words: Math.min(wordsIn(length), WORDS) };
    for (let word = first; word < first + held.words; word++) this.#words[word] = held;
    return undefined;
  }

  putConstant(data: InPlace, attribute: number, constant: InPlace): undefined {
    const type = numberType(Math.min(constant.length, 4 * WORDS));
    return this.put(data, attribute, { operand: { json: constantOf(type, constant), type }, constant });
  }

  /** Only what starts at this word, and has not been overwritten in part. */
  #at(word: number): Held {
    const held = this.#words[word];
    if (held?.first !== word) return UNKNOWN;
    for (let next = word + 1; next < word + held.words; next++) if (this.#words[next] !== held) return UNKNOWN;
    return held;
  }

  operand(data: InPlace, attribute: number): Operand {
    const { operand, parts = 1, words } = this.#at(wordOf(data, attribute));
    return parts === 1 && words === wordsIn(operand.type.size) ? operand : unreadOperand(operand.json);
  }

  /** What a statement finds there that reads it as `type`. */
  value(data: InPlace, attribute: number, type: DataType): Json {
    const { constant, operand } = this.#at(wordOf(data, attribute));
    if (constant !== undefined) return constantOf(type, constant.slice(0, type.size));
    const { size, isReversed = false } = operand.type;
    const isWidened = size < type.size && type.isReversed && (isReversed || size === 1);
    const isSame = size === type.size && isReversed === (type.isReversed ?? false);
    return isSame || isWidened ? operand.json : { unread: operand.json };
  }

  /** A value, or the range from it to that of the attribute after it. */
  span(data: InPlace, attribute: number, type: DataType): Json | undefined {
    if (data.get(attribute) === undefined) return undefined;
    if (!data.get(attribute + 1) || this.holdSame(data, attribute, attribute + 1))
      return this.value(data, attribute, type);
    const [low, high] = [attribute, attribute + 1].map((one) => this.#at(wordOf(data, one)).constant);
    return low && high ? rangeOf(type, low.slice(0, type.size), high.slice(0, type.size)) : UNKNOWN.operand.json;
  }

  /** Whether both registers were filled at once, as by one entry of a map. */
  holdSame(data: InPlace, one: number, other: number): boolean {
    if (!data.get(one) || !data.get(other)) return false;
    return this.#words[wordOf(data, one)] === this.#words[wordOf(data, other)];
  }

  /** How many values of a map's entry start there. */
  partsAt(data: InPlace, attribute: number): number {
    return data.get(attribute) ? (this.#at(wordOf(data, attribute)).parts ?? 1) : 1;
  }

  /** A key fills as many registers as it needs. */
  key(data: InPlace, attribute: number, length: number): { key: Json; types: DataType[] } {
    const parts: Operand[] = [];
    let word = wordOf(data, attribute);
    const end = word + Math.min(wordsIn(length), WORDS);
    while (word < end) {
      const { operand, words } = this.#at(word);
      word += words;
      parts.push(word > end || words !== wordsIn(operand.type.size) ? unreadOperand(operand.json) : operand);
    }
    const keys = parts.map(({ json }) => json);
    return { key: keys.length === 1 ? (keys[0] as Json) : { concat: keys }, types: parts.map(({ type }) => type) };
  }
}
