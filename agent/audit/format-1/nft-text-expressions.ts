// The values and expressions of nft's text, as the JSON that nft would have printed for them.
import { parseAddress } from "../../../lib/ip/address.ts";
import type { Json } from "../../../lib/ruleset/nft/json.ts";
import { Unsupported } from "../../../lib/ruleset/values.ts";

const HEADERS = new Set("ip ip6 tcp udp sctp th icmp icmpv6 igmp udplite dccp ah esp comp arp ether vlan".split(" "));
const EXTENSION_HEADERS = new Set("exthdr hbh frag dst mh srh rt rt0 rt2".split(" "));
const BARE_META = new Set("iif iifname iiftype iifgroup oif oifname oiftype oifgroup".split(" "));
const OTHER_KEYS = new Set("meta ct fib socket numgen jhash symhash".split(" "));
const OPERATORS = ["&", "|", "^", "<<", ">>"];
const OPTION_FIELDS = "kind length size count left right tsval tsecr subtype type ptr addr value".split(" ");
const RAW_PAYLOAD = /^@(ll|nh|th|ih),(\d+),(\d+)$/;

export class Reader {
  #position = 0;
  readonly #tokens: readonly string[];

  constructor(tokens: readonly string[]) {
    this.#tokens = tokens;
  }

  peek(): string | undefined {
    return this.#tokens[this.#position];
  }

  next(): string {
    const token = this.#tokens[this.#position++];
    if (token === undefined) throw new Unsupported();
    return token;
  }

  /** Takes the next token if it is one of these. */
  take(...words: string[]): string | undefined {
    return words.includes(this.peek() ?? "") ? this.next() : undefined;
  }

  /** Takes the next tokens if they are these, in this order. */
  takeAll(...words: string[]): boolean {
    const found = words.every((word, index) => this.#tokens[this.#position + index] === word);
    if (found) this.#position += words.length;
    return found;
  }

  expect(word: string): void {
    if (this.next() !== word) throw new Unsupported();
  }

  rest(): readonly string[] {
    return this.#tokens.slice(this.#position);
  }

  /** Takes all that is left. */
  finish(): readonly string[] {
    const rest = this.rest();
    this.#position = this.#tokens.length;
    return rest;
  }
}

function isOrdered(word: string): boolean {
  return /^(\d+|0x[\da-f]+)$/.test(word) || parseAddress(word) !== undefined;
}

export function constantOf(word: string): Json {
  if (word[0] === '"') return word.slice(1, -1);
  if (word === "exists" || word === "missing") return word === "exists";
  if (/^\d{1,15}$/.test(word)) return Number(word);
  if (word.includes(",")) return word.split(",");
  const [address = "", length] = word.split("/");
  if (length !== undefined) return { prefix: { addr: address, len: Number(length) } };
  const ends = word.split("-");
  return ends.length === 2 && ends.every(isOrdered) ? { range: ends.map(constantOf) } : word;
}

/** A constant, or flags that are joined by `|`. */
export function flags(reader: Reader): Json {
  const isBracketed = reader.take("(") !== undefined;
  const parts = [constantOf(reader.next())];
  while (reader.take("|")) parts.push(constantOf(reader.next()));
  if (isBracketed) reader.expect(")");
  return parts.length === 1 ? (parts[0] as Json) : { "|": parts };
}

function concatenated(reader: Reader, part: (reader: Reader) => Json): Json {
  const parts = [part(reader)];
  while (reader.take(".")) parts.push(part(reader));
  return parts.length === 1 ? (parts[0] as Json) : { concat: parts };
}

function tuple(reader: Reader): Json {
  return concatenated(reader, flags);
}

/** A constant, a named set, or elements in braces. With `data`, they are a map's. */
export function operand(reader: Reader, data?: (reader: Reader) => Json): Json {
  if (!reader.take("{")) return tuple(reader);
  const set: Json[] = [];
  do {
    const key = tuple(reader);
    if (data) reader.expect(":");
    set.push(data ? [key, data(reader)] : key);
  } while (reader.take(","));
  reader.expect("}");
  return { set };
}

function randomNumber(kind: string, reader: Reader): Json {
  const input = kind === "numgen" ? { mode: reader.next() } : kind === "jhash" ? { expr: expression(reader) } : {};
  reader.expect("mod");
  const mod = constantOf(reader.next());
  if (reader.take("seed")) reader.next();
  return { [kind]: { ...input, mod, offset: reader.take("offset") && constantOf(reader.next()) } };
}

function primary(reader: Reader): Json {
  const word = reader.next();
  const [, base, offset, len] = RAW_PAYLOAD.exec(word) ?? [];
  if (base !== undefined) return { payload: { base, offset: Number(offset), len: Number(len) } };
  if (word === "(") {
    const inner = expression(reader);
    reader.expect(")");
    return inner;
  }
  if ((word === "tcp" || word === "ip") && reader.take("option")) {
    const name = reader.next();
    if (!/^[a-z]/.test(name)) throw new Unsupported();
    return { [`${word} option`]: { name, field: reader.take(...OPTION_FIELDS) } };
  }
  if (word === "sctp" && reader.take("chunk")) {
    const name = reader.next();
    return {
      "sctp chunk": { name, field: ["exists", "missing"].includes(reader.peek() ?? "") ? undefined : reader.next() },
    };
  }
  if (HEADERS.has(word)) return { payload: { protocol: word, field: reader.next() } };
  if (word === "meta" || BARE_META.has(word)) return { meta: { key: word === "meta" ? reader.next() : word } };
  if (word === "socket") return { socket: { key: reader.next() } };
  if (word === "ct")
    return { ct: { dir: reader.take("original", "reply"), family: reader.take("ip", "ip6"), key: reader.next() } };
  if (word === "numgen" || word === "jhash" || word === "symhash") return randomNumber(word, reader);
  if (word === "rt" && ["mtu", "ipsec", "classid", "nexthop", "ip", "ip6"].includes(reader.peek() ?? ""))
    return { rt: { family: reader.take("ip", "ip6"), key: reader.next() } };
  if (word === "exthdr") return { exthdr: { name: reader.next() } };
  if (EXTENSION_HEADERS.has(word)) return { exthdr: { name: word, field: reader.next() } };
  if (word !== "fib") throw new Unsupported();
  const inputs = [reader.next()];
  while (reader.take(".")) inputs.push(reader.next());
  return { fib: { flags: inputs, result: reader.next() } };
}

export function startsExpression(word = ""): boolean {
  const starts = [HEADERS, EXTENSION_HEADERS, BARE_META, OTHER_KEYS];
  return word === "(" || RAW_PAYLOAD.test(word) || starts.some((words) => words.has(word));
}

export function expression(reader: Reader): Json {
  return concatenated(reader, () => {
    let left = primary(reader);
    for (let sign = reader.take(...OPERATORS); sign; sign = reader.take(...OPERATORS))
      left = { [sign]: [left, reader.peek() === "(" ? flags(reader) : constantOf(reader.next())] };
    return left;
  });
}

/** What a statement sets or takes: a constant, an expression, or a map's entry for one. */
export function value(reader: Reader): Json {
  if (!startsExpression(reader.peek())) return constantOf(reader.next());
  const key = expression(reader);
  return reader.take("map") ? { map: { key, data: operand(reader, tuple) } } : key;
}
