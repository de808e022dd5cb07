// nft has no JSON for an inline chain, nor in older versions for a map's update, and prints them as text inside its JSON.
// This turns that text into the JSON that nft would have printed. What it cannot read is kept as `{ unread: text }`.
import { parseAddress } from "../../../lib/ip/address.ts";
import type { Json, JsonObject } from "../../../lib/ruleset/nft/json.ts";
import { Unsupported } from "../../../lib/ruleset/values.ts";
import { constantOf, expression, flags, operand, Reader, startsExpression, value } from "./nft-text-expressions.ts";

/** A comma without a space after it joins flags, and stays in its word. */
const TOKEN = /"[^"]*"|[{}()\n]|,(?=\s)|(?:[^\s{}(),"]|,(?!\s))+|"/g;

const VERDICTS = new Set(["accept", "drop", "return", "continue"]);
const COMPARISONS = new Set(["==", "!=", "<", "<=", ">", ">=", "!"]);
const LOG_OPTIONS = new Set(["prefix", "level", "group", "snaplen", "queue-threshold"]);
const NAT_FLAGS = /^(random|fully-random|persistent)(,|$)/;

function verdict(reader: Reader): Json {
  const kind = reader.next();
  if (VERDICTS.has(kind)) return { [kind]: null };
  if (kind !== "jump" && kind !== "goto") throw new Unsupported();
  return { [kind]: reader.take("{") ? { rules: block(reader.finish()) } : { target: reader.next() } };
}

function limit(reader: Reader): Json {
  if (reader.take("name")) return value(reader);
  reader.expect("rate");
  const inv = reader.take("over") !== undefined;
  const [rate = "", per] = reader.next().split("/");
  const [unit, period = per] = per === undefined ? reader.next().split("/") : [];
  const [burst, burstUnit] = reader.take("burst") ? [reader.next(), reader.next()] : [];
  return { rate, rate_unit: unit, per: period, burst, burst_unit: burstUnit, inv };
}

function quota(reader: Reader): Json {
  if (reader.take("name")) return value(reader);
  const inv = reader.take("over") !== undefined;
  const [val, unit] = [constantOf(reader.next()), reader.next()];
  if (reader.take("used")) for (let count = 0; count < 2; count++) reader.next();
  return { val, val_unit: unit, inv };
}

/** `addresses[:ports]`: one address, a range or a prefix, with IPv6 addresses in brackets where ports follow. */
function plainTarget(target: string): JsonObject {
  const [, addresses = target, port] = /^(\[.*\](?:\/\d+)?|[\d./-]*):([\d-]+)$/.exec(target) ?? [];
  const addr = addresses.replace(/[[\]]/g, "");
  const ends = addr === "" ? [] : addr.replace(/\/\d+$/, "").split("-");
  if (ends.some((end) => parseAddress(end) === undefined)) throw new Unsupported();
  return { addr: addr ? constantOf(addr) : undefined, port: port && constantOf(port) };
}

function translation(reader: Reader): JsonObject {
  const family = reader.take("ip", "ip6");
  const hasTarget = reader.take("to") !== undefined;
  const target =
    hasTarget && startsExpression(reader.peek())
      ? { addr: value(reader) }
      : plainTarget(hasTarget ? reader.next() : "");
  if (NAT_FLAGS.test(reader.peek() ?? "")) reader.next();
  return { family, ...target };
}

/** The key of an element that a rule adds, and the element's own statements. */
function element(reader: Reader): { elem: Json; stmt: Json[] } {
  reader.expect("{");
  const elem = expression(reader);
  if (reader.take("timeout")) reader.next();
  const stmt: Json[] = [];
  while (reader.peek() !== "}" && reader.peek() !== ":") stmt.push(statement(reader));
  return { elem, stmt };
}

function update(op: string, reader: Reader): Json {
  const name = reader.next();
  const { elem, stmt } = element(reader);
  const data = reader.take(":") && value(reader);
  reader.expect("}");
  return data === undefined ? { set: { op, elem, set: name, stmt } } : { map: { op, elem, data, map: name, stmt } };
}

function meter(reader: Reader): Json {
  const name = reader.next();
  if (reader.take("size")) reader.next();
  const { elem, stmt } = element(reader);
  reader.expect("}");
  return { meter: { name, key: elem, stmt } };
}

function comparison(reader: Reader): Json {
  const key = expression(reader);
  if (reader.take("vmap")) return { vmap: { key, data: operand(reader, verdict) } };
  if (reader.take("set")) return { mangle: { key, value: value(reader) } };
  const op = COMPARISONS.has(reader.peek() ?? "") ? reader.next() : "in";
  const right = operand(reader);
  // `tcp flags syn / syn,ack` compares the flags before the slash with those of the mask after it.
  if (!reader.take("/")) return { match: { op, left: key, right } };
  const wanted = Array.isArray(right) ? { "|": right } : right;
  return { match: { op: op === "in" ? "==" : op, left: { "&": [key, flags(reader)] }, right: wanted } };
}

function statement(reader: Reader): Json {
  const word = reader.peek() ?? "";
  if (VERDICTS.has(word) || word === "jump" || word === "goto") return verdict(reader);
  if (reader.take("add", "update", "delete")) return update(word, reader);
  if (reader.take("dnat", "snat", "redirect", "masquerade")) return { [word]: translation(reader) };
  if (reader.take("limit")) return { limit: limit(reader) };
  if (reader.take("quota")) return { quota: quota(reader) };
  if (reader.take("meter")) return meter(reader);
  if (reader.take("reset")) return { reset: expression(reader) };
  if (reader.takeAll("ct", "helper", "set")) return { "ct helper": value(reader) };
  if (reader.takeAll("ct", "count"))
    return { "ct count": { inv: reader.take("over") !== undefined, val: constantOf(reader.next()) } };
  if (reader.take("synproxy")) {
    if (reader.take("name")) return { synproxy: value(reader) };
    while (reader.take("mss", "wscale")) reader.next();
    for (const flag of ["timestamp", "sack-perm"]) reader.take(flag);
    return { synproxy: null };
  }
  if (reader.take("notrack")) return { notrack: null };
  if (reader.take("counter")) {
    if (reader.take("name")) return { counter: value(reader) };
    while (reader.take("packets", "bytes")) reader.next();
    return { counter: null };
  }
  if (reader.take("log")) {
    const options: Record<string, Json> = {};
    while (LOG_OPTIONS.has(reader.peek() ?? "")) options[reader.next()] = reader.next();
    while (reader.take("flags")) if (["tcp", "ip"].includes(reader.next())) reader.next();
    return { log: options };
  }
  if (!reader.take("reject")) return comparison(reader);
  if (!reader.take("with")) return { reject: null };
  const type = reader.next();
  reader.take("type");
  const expr = reader.next();
  return { reject: type === "tcp" ? { type: "tcp reset" } : { type, expr } };
}

function rule(tokens: readonly string[]): JsonObject {
  const hasComment = tokens.at(-2) === "comment";
  const reader = new Reader(hasComment ? tokens.slice(0, -2) : tokens);
  const expr: Json[] = [];
  while (reader.peek() !== undefined) {
    const rest = reader.rest();
    try {
      expr.push(statement(reader));
    } catch (error) {
      if (!(error instanceof Unsupported)) throw error;
      // The last word may be the second half of a statement that was read as a whole one.
      return { expr: [...expr.slice(0, -1), { unread: [expr.length > 0 ? "…" : "", ...rest].join(" ").trim() }] };
    }
  }
  return { expr, comment: hasComment ? constantOf(tokens.at(-1) ?? "") : undefined };
}

/** The rules up to the closing brace. nft cuts this text short after 1,023 bytes, and then the rest is unread. */
function block(tokens: readonly string[]): Json[] {
  const rules: Json[] = [];
  let [start, depth] = [0, 0];
  for (const [index, token] of tokens.entries()) {
    if (token === '"') break;
    if (token === "{") depth++;
    else if (token === "}" && depth > 0) depth--;
    else if (depth === 0 && (token === "\n" || token === "}")) {
      if (index > start) rules.push(rule(tokens.slice(start, index)));
      if (token === "}") return rules;
      start = index + 1;
    }
  }
  return [...rules, { expr: [{ unread: "at the end of a long inline chain, which nft does not print" }] }];
}

/** The statements of a rule, with each one that nft printed as text turned into JSON. */
export function withTextRead(statements: readonly Json[]): readonly Json[] {
  if (!statements.some((one) => typeof one === "string")) return statements;
  return statements.flatMap((one) => (typeof one === "string" ? (rule(one.match(TOKEN) ?? []).expr as Json[]) : [one]));
}
