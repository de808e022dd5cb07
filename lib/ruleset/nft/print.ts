// Writes `nft -j` rules back in nft's own syntax, for people to read.
import { asList, bareElement, isList, isObject, type Json, type JsonObject } from "./json.ts";

const LONGEST_SET = 12;
const UNPREFIXED_META = new Set(["iif", "iifname", "oif", "oifname"]);
/** The statements that can use a named object, with the word that comes before its name. */
const BEFORE_NAME: ReadonlyMap<string, string> = new Map([
  ...["counter", "limit", "quota", "synproxy"].map((kind): [string, string] => [kind, "name"]),
  ...["ct helper", "ct timeout", "ct expectation", "secmark"].map((kind): [string, string] => [kind, "set"]),
]);

function words(...parts: (Json | undefined)[]): string {
  return parts
    .filter((part) => part !== undefined && part !== null && part !== "" && part !== false)
    .map(printNft)
    .join(" ");
}

function printSet(elements: readonly Json[]): string {
  const shown = elements.slice(0, LONGEST_SET).map(printElement);
  return `{ ${[...shown, ...(elements.length > LONGEST_SET ? [`… ${elements.length - LONGEST_SET} more`] : [])].join(", ")} }`;
}

export function printElement(element: Json | undefined): string {
  return isList(element) ? element.map(printNft).join(" : ") : printNft(element);
}

function printMatch({ op, left, right }: JsonObject): string {
  const needsOperator = op === "==" ? isObject(left) && "&" in left : op !== "in";
  const isName = isObject(left) && isObject(left.meta) && /if(name)?$/.test(printNft(left.meta.key));
  const value = isName && typeof right === "string" && right[0] !== "@" ? `"${right}"` : right;
  return words(left, needsOperator && op, typeof value === "boolean" ? (value ? "exists" : "missing") : value);
}

function printTranslation(kind: string, { family, addr, port, flags }: JsonObject): string {
  const address = typeof addr === "string" && addr.includes(":") && port !== undefined ? `[${addr}]` : words(addr);
  const target = `${address}${port === undefined ? "" : `:${printNft(port)}`}`;
  return words(kind, family, asList(flags).includes("netmap") && "prefix", target && "to", target);
}

function printInlineRule(rule: Json): string {
  return isObject(rule) ? words(...asList(rule.expr)) : "";
}

function printObject(kind: string, body: JsonObject): string | undefined {
  switch (kind) {
    case "match":
      return printMatch(body);
    case "payload":
      return body.base === undefined
        ? words(body.protocol, body.field)
        : `@${[body.base, body.offset, body.len].map(printNft).join(",")}`;
    case "meta":
      return words(!UNPREFIXED_META.has(printNft(body.key)) && "meta", body.key);
    case "ct":
      return words("ct", body.dir, body.family, body.key);
    case "fib":
      return words("fib", asList(body.flags).map(printNft).join(" . "), body.result);
    case "prefix":
      return `${printNft(body.addr)}/${printNft(body.len)}`;
    case "numgen":
      return words("numgen", body.mode, "mod", body.mod);
    case "jhash":
      return words("jhash", body.expr, "mod", body.mod);
    case "map":
    case "vmap":
      return body.op === undefined
        ? words(body.key, kind, body.data)
        : words(body.op, body.map, "{", body.elem, ...asList(body.stmt), ":", body.data, "}");
    case "meter":
      return words(kind, body.name, "{", body.key, ...asList(body.stmt), "}");
    case "quota":
    case "ct count":
      return words(kind, body.inv && "over", body.val, body.val_unit);
    case "dup":
      return words(kind, "to", body.addr, body.addr && body.dev && "device", body.dev);
    case "mangle":
      return words(body.key, "set", body.value);
    case "limit":
      return words("limit rate", body.inv && "over", `${words(body.rate, body.rate_unit)}/${printNft(body.per)}`);
    case "set":
      return words(body.op, body.set, "{", body.elem, ...asList(body.stmt), "}");
    case "reject":
      return words("reject with", body.type, body.expr);
    case "jump":
    case "goto":
      return body.rules === undefined
        ? words(kind, body.target)
        : `${kind} { ${asList(body.rules).map(printInlineRule).join("; ")} }`;
    case "counter":
      return kind;
    case "dnat":
    case "snat":
    case "redirect":
    case "masquerade":
    case "tproxy":
      return printTranslation(kind, body);
    default:
      return undefined;
  }
}

export function printNft(value: Json | undefined): string {
  if (value === undefined || value === null) return "";
  if (typeof value !== "object") return String(value);
  if (isList(value)) return value.map(printNft).join(",");
  const [kind = "", body] = Object.entries(value)[0] ?? [];
  if (kind === "elem") return printNft(bareElement(value).value === value ? undefined : bareElement(value).value);
  if (kind === "unread") return printNft(body);
  if (kind === "set" && !isObject(body)) return printSet(asList(body));
  if (kind === "&" && isList(body))
    return body.map((part) => (isObject(part) && "|" in part ? `(${printNft(part)})` : printNft(part))).join(" & ");
  if (isList(body)) return body.map(printNft).join(kind === "range" ? "-" : kind === "concat" ? " . " : ` ${kind} `);
  if (BEFORE_NAME.has(kind) && (typeof body === "string" || (isObject(body) && "map" in body)))
    return words(kind, BEFORE_NAME.get(kind), typeof body === "string" ? `"${body}"` : body);
  if (!isObject(body)) return words(kind, body);
  return (
    printObject(kind, body) ??
    words(
      kind,
      ...Object.entries(body).flatMap(([key, item]) =>
        key === "name" || key === "field" || key === "key"
          ? [item]
          : [key, key === "prefix" ? `"${printNft(item)}"` : item],
      ),
    )
  );
}

export function printRule(statements: readonly Json[], comment: string | undefined): string {
  return words(...statements, comment !== undefined && `comment "${comment}"`);
}
