// A rule from the kernel's expressions to the statements of `nft -j`. It knows what kube-proxy and common firewalls
// write, and throws `Undecodable` for the rest. It serves where nft is too slow, or crashes on a newer nft's sets.
import { isObject, type Json, type JsonObject } from "../../../lib/ruleset/nft/json.ts";
import type { InPlace } from "../../netlink/in-place.ts";
import {
  BITWISE,
  CMP,
  CT,
  constantIn,
  EXTENSION,
  IMMEDIATE,
  type KernelExpression,
  type KernelRule,
  LOG,
  META,
  numberIn,
  RANGE,
  verdictIn,
} from "./expressions.ts";
import { type DataType, inPlace, rangeOf, TYPES, wordsIn } from "./nft-constants.ts";
import { type SetDescription, STATEMENTS_OF, statefulStatement, statementsIn, verdictJson } from "./nft-elements.ts";
import {
  connectionOperand,
  fibOperand,
  type KnownHeaders,
  metaOperand,
  numberOperand,
  type Operand,
  payloadOperand,
} from "./nft-operands.ts";
import { prefixLengthOf, required, Undecodable } from "./values.ts";

/** What a rule needs of its table. */
export interface RuleSurroundings {
  readonly family: string;
  interfaceName(index: number): string | undefined;
  describe(set: string): SetDescription;
  /** `@NAME`, or an anonymous set's elements. The rule may also change the set as packets pass. */
  use(set: SetDescription, keyTypes: readonly DataType[], changesIt: boolean): Json;
}

const LOOKUP = { SET: 1, SREG: 2, DREG: 3, FLAGS: 5 } as const;
const DYNSET = { SET: 1, OP: 3, KEY: 4, DATA: 5, FLAGS: 9 } as const;
const NAT = { TYPE: 1, FAMILY: 2, ADDRESS: 3, LAST_ADDRESS: 4, PORT: 5, LAST_PORT: 6, FLAGS: 7 } as const;
const NAT_NETMAP = 0x40;
/** The named objects that decide nothing, by their type. */
const HARMLESS_OBJECTS: Readonly<Record<number, string>> = { 1: "counter", 3: "ct helper" };
const OPERATORS = ["==", "!=", "<", "<=", ">", ">="];
const NETWORKS: ReadonlyMap<Json, string> = new Map([
  ["ipv4", "ip"],
  ["ipv6", "ip6"],
  ["ip", "ip"],
  ["ip6", "ip6"],
]);
const TRANSPORTS: ReadonlyMap<Json, string> = new Map([
  ...["tcp", "udp", "sctp", "icmp"].map((name): [string, string] => [name, name]),
  ["ipv6-icmp", "icmpv6"],
]);

/** A constant takes its type from the expression that reads it, and the data of a map from the map. */
type Register = (Operand & { readonly mask?: InPlace }) | { readonly constant: InPlace } | { readonly mapped: Json };

/** Registers 1 to 4 are 16 bytes wide, and share their place with the 4-byte registers that start at 8. */
function wordOf(data: InPlace, type: number): number {
  const register = numberIn(data, type);
  return register < 8 ? (register - 1) * 4 : register - 8;
}

class Statements {
  readonly list: JsonObject[] = [];
  readonly #table: RuleSurroundings;
  readonly #registers = new Map<number, Register>();
  readonly #headers: KnownHeaders;
  /** The header that the last statement only tested for. A match on one of its fields says as much. */
  #implied: { readonly header: string; readonly statement: JsonObject } | undefined;

  constructor(table: RuleSurroundings) {
    this.#table = table;
    this.#headers = { network: NETWORKS.get(table.family), transport: undefined };
  }

  add(expression: KernelExpression): void {
    const statement = this.#statementOf(expression);
    if (statement !== undefined) this.list.push(statement);
  }

  #statementOf(expression: KernelExpression): JsonObject | undefined {
    const { name, data } = expression;
    switch (name) {
      case "meta":
        return this.#loadOrStore(data, META.SREG, metaOperand(data, this.#table.interfaceName));
      case "ct":
        return this.#loadOrStore(data, CT.SREG, connectionOperand(data));
      case "payload":
        return this.#put(wordOf(data, 1), payloadOperand(data, this.#headers));
      case "fib":
        return this.#put(wordOf(data, 1), fibOperand(data));
      case "numgen":
        return this.#put(wordOf(data, 1), numberOperand(data));
      case "bitwise":
        return this.#put(wordOf(data, BITWISE.DREG), this.#bitwise(data));
      case "immediate": {
        const verdict = verdictIn(data.get(IMMEDIATE.DATA));
        if (verdict !== undefined) return verdictJson(verdict);
        return this.#put(wordOf(data, IMMEDIATE.DREG), { constant: constantIn(data, IMMEDIATE.DATA) });
      }
      case "cmp":
        return this.#compare(data);
      case "range": {
        const { json, type } = this.#operand(wordOf(data, RANGE.SREG));
        const range = rangeOf(type, constantIn(data, RANGE.FROM), constantIn(data, RANGE.TO));
        return this.#match(required(OPERATORS[numberIn(data, RANGE.OP)]), json, range);
      }
      case "lookup":
        return this.#lookUp(data);
      case "dynset":
        return this.#update(data);
      case "nat":
        return this.#translate(data);
      case "masq":
        return { masquerade: null };
      case "redir":
        return { redirect: { port: this.#span(data, 1, 2, TYPES.port) } };
      // The matches that nft adds for a family or a protocol are kept, so its type need not say it again.
      case "reject":
      case "notrack":
        return { [name]: null };
      case "log":
        return { log: { prefix: data.get(LOG.PREFIX)?.text() } };
      case "objref":
        return { [required(HARMLESS_OBJECTS[numberIn(data, 1)])]: required(data.get(2)).text() };
      case "match":
      case "target":
        return { xt: { type: name, name: required(data.get(EXTENSION.NAME)).text() } };
      default:
        return statefulStatement(expression);
    }
  }

  #put(word: number, value: Register): undefined {
    this.#registers.set(word, value);
    return undefined;
  }

  #operand(word: number, mayBePartial = false): Operand & { readonly mask?: InPlace } {
    const register = required(this.#registers.get(word));
    if (!("json" in register)) throw new Undecodable();
    if (!mayBePartial && (register.length ?? register.type.size) < register.type.size) throw new Undecodable();
    return register;
  }

  #value(word: number, type: DataType): Json {
    const register = required(this.#registers.get(word));
    if ("constant" in register) return type.read(register.constant.slice(0, type.size));
    return "mapped" in register ? register.mapped : this.#operand(word).json;
  }

  #loadOrStore(data: InPlace, source: number, operand: Operand): JsonObject | undefined {
    if (data.get(source) === undefined) return this.#put(wordOf(data, 1), operand);
    return { mangle: { key: operand.json, value: this.#value(wordOf(data, source), operand.type) } };
  }

  /** `(value & mask) ^ xor` */
  #bitwise(data: InPlace): Register {
    const { json, type } = this.#operand(wordOf(data, BITWISE.SREG));
    const [mask, xor] = [BITWISE.MASK, BITWISE.XOR].map((part) => constantIn(data, part).slice(0, type.size)) as [
      InPlace,
      InPlace,
    ];
    if (type === TYPES.interfaceName || type === TYPES.protocol || mask.length < type.size) throw new Undecodable();
    const masked = mask.bytes().every((byte) => byte === 0xff) ? json : { "&": [json, type.read(mask)] };
    if (xor.bytes().every((byte) => byte === 0)) return { json: masked, type, ...(masked === json ? {} : { mask }) };
    const isOr = mask.bytes().every((byte, index) => (byte ^ (xor.bytes()[index] as number)) === 0xff);
    return { json: isOr ? { "|": [json, type.read(xor)] } : { "^": [masked, type.read(xor)] }, type };
  }

  #compare(data: InPlace): JsonObject {
    const [word, value] = [wordOf(data, CMP.SREG), constantIn(data, CMP.DATA)];
    const op = required(OPERATORS[numberIn(data, CMP.OP)]);
    const { json, type, mask, length = type.size } = this.#operand(word, true);
    const isEquality = op === "==" || op === "!=";
    if (!isEquality && (!type.isOrdered || value.length !== type.size)) throw new Undecodable();
    const unmasked = mask && isObject(json) ? (json["&"] as readonly Json[])[0] : undefined;
    if (type.isAddress && value.length > length) throw new Undecodable();
    if (type.isAddress && isEquality) {
      const addr = type.read(inPlace(Buffer.concat([value.bytes()], type.size)));
      const bits = mask?.bytes().subarray(0, value.length) ?? Buffer.alloc(value.length, 0xff);
      const len = value.bytes().some((byte, index) => byte & ~(bits[index] as number))
        ? undefined
        : prefixLengthOf(bits);
      if (len !== undefined)
        return this.#match(op, unmasked ?? json, len === type.size * 8 ? addr : { prefix: { addr, len } });
    }
    const isName = type === TYPES.interfaceName;
    if (value.length !== type.size && !isName && !(isObject(json) && "fib" in json)) throw new Undecodable();
    const isFlagTest = (type === TYPES.state || type === TYPES.status) && op === "!=" && value.number() === 0;
    if (mask && unmasked && isFlagTest) return this.#match("in", unmasked, type.read(mask));
    const right = type.read(value);
    // A list after `!=` would ask that none of those flags is set.
    const statement = this.#match(op, json, Array.isArray(right) ? value.hostNumber() : right);
    if (op === "==") this.#learnHeader(json, right, statement);
    return statement;
  }

  #learnHeader(left: Json, right: Json, statement: JsonObject): void {
    const { meta, payload } = isObject(left) ? left : ({} as JsonObject);
    const key = isObject(meta) ? meta.key : isObject(payload) ? `header ${payload.field}` : undefined;
    const network = key === "nfproto" || key === "protocol" ? NETWORKS.get(right) : undefined;
    const isProtocol = key === "l4proto" || key === "header protocol" || key === "header nexthdr";
    const transport = isProtocol ? TRANSPORTS.get(right) : undefined;
    this.#headers.network ??= network;
    this.#headers.transport ??= transport;
    const header = network ?? transport;
    if (header !== undefined && meta !== undefined) this.#implied = { header, statement };
  }

  #match(op: string, left: Json, right: Json): JsonObject {
    const header = isObject(left) && isObject(left.payload) ? left.payload.protocol : undefined;
    if (header !== undefined && header === this.#implied?.header && this.list.at(-1) === this.#implied.statement)
      this.list.pop();
    return { match: { op, left, right } };
  }

  /** A key fills as many registers as it needs. */
  #key(firstWord: number, { keyLength }: SetDescription): { key: Json; types: DataType[] } {
    const parts: Operand[] = [];
    let words = 0;
    for (; words < wordsIn(keyLength); words += wordsIn(required(parts.at(-1)).type.size))
      parts.push(this.#operand(firstWord + words));
    if (words !== wordsIn(keyLength)) throw new Undecodable();
    const key = parts.length === 1 ? required(parts[0]).json : { concat: parts.map(({ json }) => json) };
    return { key, types: parts.map(({ type }) => type) };
  }

  #lookUp(data: InPlace): JsonObject | undefined {
    const set = this.#table.describe(required(data.get(LOOKUP.SET)).text());
    const { key, types } = this.#key(wordOf(data, LOOKUP.SREG), set);
    const elements = this.#table.use(set, types, false);
    const destination = data.get(LOOKUP.DREG)?.number();
    if (destination === undefined) return this.#match(data.get(LOOKUP.FLAGS)?.number() ? "!=" : "==", key, elements);
    if (destination === 0) return { vmap: { key, data: elements } };
    const word = wordOf(data, LOOKUP.DREG);
    // The rest of the map's data, such as a port after an address, is told by the map itself.
    for (const other of this.#registers.keys()) if (other > word) this.#registers.delete(other);
    return this.#put(word, { mapped: { map: { key, data: elements } } });
  }

  #update(data: InPlace): JsonObject {
    const set = this.#table.describe(required(data.get(DYNSET.SET)).text());
    const isInverted = ((data.get(DYNSET.FLAGS)?.number() ?? 0) & 1) !== 0;
    if (set.isAnonymous || isInverted || data.get(DYNSET.DATA)) throw new Undecodable();
    const { key, types } = this.#key(wordOf(data, DYNSET.KEY), set);
    const op = required(["add", "update", "delete"][numberIn(data, DYNSET.OP)]);
    return {
      set: { op, elem: key, set: this.#table.use(set, types, true), stmt: statementsIn(data, STATEMENTS_OF.update) },
    };
  }

  /** The value of a pair of registers that hold the ends of a range. */
  #span(data: InPlace, first: number, last: number, type: DataType): Json | undefined {
    if (data.get(first) === undefined) return undefined;
    const [from, to] = [wordOf(data, first), wordOf(data, data.get(last) ? last : first)];
    if (from === to) return this.#value(from, type);
    const [low, high] = [this.#registers.get(from), this.#registers.get(to)];
    if (!low || !high || !("constant" in low) || !("constant" in high)) throw new Undecodable();
    return rangeOf(type, low.constant.slice(0, type.size), high.constant.slice(0, type.size));
  }

  #translate(data: InPlace): JsonObject {
    if ((data.get(NAT.FLAGS)?.number() ?? 0) & NAT_NETMAP) throw new Undecodable();
    const family = { 2: "ip", 10: "ip6" }[numberIn(data, NAT.FAMILY)];
    const type = family === "ip6" ? TYPES.ipv6 : TYPES.ipv4;
    const addr = this.#span(data, NAT.ADDRESS, NAT.LAST_ADDRESS, type);
    const portWord = data.get(NAT.PORT) && wordOf(data, NAT.PORT);
    const isMapped = isObject(addr) && "map" in addr;
    const isPortMapped =
      isMapped && portWord === wordOf(data, NAT.ADDRESS) + wordsIn(type.size) && !this.#registers.has(portWord);
    const port = isPortMapped ? undefined : this.#span(data, NAT.PORT, NAT.LAST_PORT, TYPES.port);
    const body = { family: this.#table.family === "inet" ? family : undefined, addr, port };
    return { [numberIn(data, NAT.TYPE) === 0 ? "snat" : "dnat"]: body };
  }
}

export function decodeNftRule({ expressions }: KernelRule, table: RuleSurroundings): JsonObject[] {
  const statements = new Statements(table);
  for (const expression of expressions) statements.add(expression);
  return statements.list;
}
