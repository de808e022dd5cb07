// A rule as iptables-save prints it. iptables-nft writes its common matches as plain statements, and more with each release.
import { asList, asObject, asText, isObject, type Json, type JsonObject, known, tagged } from "../nft/json.ts";
import { printNft, printRule } from "../nft/print.ts";
import type { NftRuleData } from "../nft/schema.ts";
import { namedValue, TCP_FLAGS, Unsupported } from "../values.ts";
import { extensionIn, printExtension } from "./extensions.ts";
import { textOption } from "./options.ts";

/** In the order in which iptables-save prints them. */
const BASIC_OPTIONS: readonly (readonly [string, RegExp])[] = [
  ["-s", /^ip6? saddr$/],
  ["-d", /^ip6? daddr$/],
  ["-i", /^iifname$/],
  ["-o", /^oifname$/],
  ["-p", /^(meta l4proto|ip protocol|ip6 nexthdr)$/],
  ["-f", /^ip frag-off$/],
];
const TRANSPORT_FIELD = /^(tcp|udp) (sport|dport|flags)$/;
const LIMIT_UNITS: Readonly<Record<string, string>> = { second: "sec", minute: "min", hour: "hour", day: "day" };
const FRAGMENT_OFFSET = 0x1fff;

/** What is known of a line so far. */
interface Line {
  readonly basics: Map<string, string>;
  readonly sections: string[];
}

function plain(value: Json | undefined): string {
  if (typeof value !== "string" && typeof value !== "number") throw new Unsupported();
  if (`${value}`.startsWith("@")) throw new Unsupported();
  return `${value}`;
}

function flagList(flags: Json | undefined): string {
  if (isObject(flags)) return flagList(known(flags["|"]));
  const bitsOf = (flag: Json): bigint =>
    typeof flag === "number" ? BigInt(flag) : namedValue(TCP_FLAGS, asText(flag));
  const bits = asList(flags).reduce((sum: bigint, flag) => sum | bitsOf(flag), 0n);
  const names = ["FIN", "SYN", "RST", "PSH", "ACK", "URG", "ECN", "CWR"].filter((_, bit) => (bits >> BigInt(bit)) & 1n);
  return names.join(",") || "NONE";
}

function basicValue(option: string, right: Json | undefined, mask: Json | undefined): string {
  if (option !== "-s" && option !== "-d") {
    if (mask !== undefined) throw new Unsupported();
    return plain(right).replace(/\*$/, "+");
  }
  if (isObject(right)) return printNft({ prefix: known(right.prefix) });
  return `${plain(right)}/${mask === undefined ? (plain(right).includes(":") ? 128 : 32) : plain(mask)}`;
}

function addMatch({ op, left, right }: JsonObject, { basics, sections }: Line): void {
  if (op !== "==" && op !== "!=") throw new Unsupported();
  const [key, mask] = asList(asObject(left)["&"] ?? left);
  const [field, not] = [printNft(key), op === "!=" ? "! " : ""];
  const [basic] = BASIC_OPTIONS.find(([, pattern]) => pattern.test(field)) ?? [];
  const [, protocol, part] = TRANSPORT_FIELD.exec(field) ?? [];
  if (basic !== undefined && basics.has(basic)) throw new Unsupported();
  if (basic === "-f" && mask === FRAGMENT_OFFSET && right === 0) basics.set(basic, not ? "-f" : "! -f");
  else if (basic !== undefined && basic !== "-f") basics.set(basic, `${not}${basic} ${basicValue(basic, right, mask)}`);
  else if (field === "meta mark") {
    const hex = asList(mask === undefined ? right : [known(right), mask]).map((bits) =>
      Number(plain(bits)).toString(16),
    );
    sections.push(`-m mark ${not}--mark 0x${hex.join("/0x")}`);
  } else if (part === "flags" || (part !== undefined && mask === undefined)) {
    const ports = (): string => (isObject(right) ? asList(known(right.range)) : [right]).map(plain).join(":");
    const option =
      part === "flags" ? `--tcp-flags ${flagList(mask ?? 0xff)} ${flagList(right)}` : `--${part} ${ports()}`;
    if (!basics.has("-p")) basics.set("-p", `-p ${protocol}`);
    sections.push(
      `${sections.at(-1)?.startsWith(`-m ${protocol} `) ? sections.pop() : `-m ${protocol}`} ${not}${option}`,
    );
  } else throw new Unsupported();
}

/** Undefined for one that needs no words. */
function sectionOf(statement: Json, line: Line): string | undefined {
  const extension = extensionIn(statement);
  if (extension !== undefined) return printExtension(extension);
  const [kind, body] = tagged(statement);
  if (kind === "counter") return undefined;
  if (kind === "accept" || kind === "drop" || kind === "return") return `-j ${kind.toUpperCase()}`;
  const details = asObject(body);
  if (kind === "match") return void addMatch(details, line);
  if (kind === "jump" || kind === "goto") return `-${kind[0]} ${asText(details.target)}`;
  if (kind === "mangle" && printNft(details.key) === "meta nftrace") return "-j TRACE";
  const { rate, per, burst, inv, rate_unit: unit, group, prefix } = details;
  if (kind === "limit" && !inv && unit === undefined)
    return `-m limit --limit ${plain(rate)}/${known(LIMIT_UNITS[asText(per)])}${burst && burst !== 5 ? ` --limit-burst ${burst}` : ""}`;
  if (kind !== "log" || group === undefined) throw new Unsupported();
  const options = prefix ? [textOption("--nflog-prefix", asText(prefix))] : [];
  return `${printExtension({ type: "target", name: "NFLOG", options })}${group ? ` --nflog-group ${group}` : ""}`;
}

function wordsOf({ expr, comment }: NftRuleData): string[] {
  // iptables gives each rule a counter.
  if (!expr.some((statement) => isObject(statement) && ("counter" in statement || "xt" in statement)))
    throw new Unsupported();
  const line: Line = { basics: new Map(), sections: [] };
  const { basics, sections } = line;
  for (const statement of expr) {
    const section = sectionOf(statement, line);
    if (section !== undefined) sections.push(section);
  }
  if (comment !== undefined) {
    const options = [textOption("--comment", comment)];
    const place = /^-[jg] /.test(sections.at(-1) ?? "") ? -1 : sections.length;
    sections.splice(place, 0, printExtension({ type: "match", name: "comment", options }));
  }
  return [...BASIC_OPTIONS.flatMap(([option]) => basics.get(option) ?? []), ...sections];
}

/** Undefined for a rule that iptables cannot have written. */
export function printIptablesRule(rule: NftRuleData): string[] | undefined {
  try {
    return wordsOf(rule);
  } catch (error) {
    if (error instanceof Unsupported) return undefined;
    throw error;
  }
}

/** A rule that nft put into a table of iptables' keeps nft's words. */
export function printInIptablesTable(chain: string, rule: NftRuleData): string {
  const words = printIptablesRule(rule);
  if (words !== undefined) return ["-A", chain, ...words].join(" ");
  const worded = rule.expr.map((statement) => {
    const extension = extensionIn(statement);
    return extension === undefined ? statement : printExtension(extension);
  });
  return printRule(worded, rule.comment);
}

/** iptables keeps a comment in a match of its own, or where nft does. */
export function commentOf({ expr, comment }: NftRuleData): string | undefined {
  for (const statement of expr) {
    const body = isObject(statement) ? statement.xt : undefined;
    if (isObject(body) && body.name === "comment") return extensionIn(statement)?.options?.[0]?.values[0] ?? comment;
  }
  return comment;
}
