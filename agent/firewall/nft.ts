// The little of nft's language that the table needs. Each piece is made once, as text to print and as JSON to walk.

import { type Family, formatAddress } from "../../lib/ip/address.ts";
import { toCidrs } from "../../lib/ip/cidr.ts";
import type { Range } from "../../lib/ip/ranges.ts";
import type { Json } from "../../lib/ruleset/nft/json.ts";
import { PAGE_WIDTH, printable } from "../../lib/text.ts";
import { GENERATED_TABLE } from "../exposure/named-ports.ts";

export interface Piece {
  readonly text: string;
  /** As `nft -j` lists it. */
  readonly json: Json;
}

export interface NftSet {
  readonly name: string;
  readonly types: readonly string[];
  readonly hasRanges: boolean;
  readonly elements: readonly Piece[];
}

export interface NftRule {
  readonly statements: readonly Piece[];
  readonly comment: string;
}

export interface NftChain {
  readonly name: string;
  readonly hook?: { readonly name: string; readonly priority: number };
  readonly rules: readonly NftRule[];
}

export interface NftTable {
  readonly sets: readonly NftSet[];
  readonly chains: readonly NftChain[];
}

export const TABLE = { family: "inet", name: GENERATED_TABLE } as const;
export const TABLE_NAME = `${TABLE.family} ${TABLE.name}`;

const LONGEST_COMMENT_BYTES = 128;

export const word = (value: string | number): Piece => ({ text: String(value), json: value });
export const meta = (key: string): Piece => ({ text: `meta ${key}`, json: { meta: { key } } });
export const CT_STATE: Piece = { text: "ct state", json: { ct: { key: "state" } } };
export const ACCEPT: Piece = { text: "accept", json: { accept: null } };
export const DROP: Piece = { text: "drop", json: { drop: null } };

export function goto(target: string): Piece {
  return { text: `goto ${target}`, json: { goto: { target } } };
}

export function header(protocol: string, field: string): Piece {
  return { text: `${protocol} ${field}`, json: { payload: { protocol, field } } };
}

export function addressField(family: Family, field: "saddr" | "daddr"): Piece {
  return header(family === 4 ? "ip" : "ip6", field);
}

export function addressType(field: "saddr" | "daddr"): Piece {
  return { text: `fib ${field} type`, json: { fib: { result: "type", flags: [field] } } };
}

export function match(left: Piece, op: "==" | "!=" | "in", right: Piece): Piece {
  const text = `${left.text} ${op === "!=" ? "!= " : ""}${right.text}`;
  return { text, json: { match: { op, left: left.json, right: right.json } } };
}

export function concatenated(parts: readonly Piece[]): Piece {
  return { text: parts.map(({ text }) => text).join(" . "), json: { concat: parts.map(({ json }) => json) } };
}

export function oneOf(items: readonly Piece[]): Piece {
  if (items.length === 1) return items[0] as Piece;
  return { text: `{ ${items.map(({ text }) => text).join(", ")} }`, json: { set: items.map(({ json }) => json) } };
}

export function portRange([low, high]: Range): Piece {
  return low === high ? word(Number(low)) : { text: `${low}-${high}`, json: { range: [Number(low), Number(high)] } };
}

export function addressRange(family: Family, range: Range): Piece {
  const [first = "", last = ""] = range.map((value) => formatAddress({ family, value }));
  if (first === last) return word(first);
  const [cidr = "", ...more] = toCidrs(family, [range]);
  if (more.length > 0) return { text: `${first}-${last}`, json: { range: [first, last] } };
  return { text: cidr, json: { prefix: { addr: first, len: Number(cidr.split("/")[1]) } } };
}

/**
 * A name, or the start of one and `*`. nft has no way to escape a quote, and reads `*` only at the end. In its JSON,
 * a name that starts with `@` is a set's.
 */
export function isDevicePattern(text: string): boolean {
  return /^(?!@)[^"\\*?\s\p{C}]+\*?$/u.test(text) && Buffer.byteLength(text) <= 15;
}

export function arrivesOn(device: string): Piece {
  return match({ ...meta("iifname"), text: "iifname" }, "==", { text: `"${device}"`, json: device });
}

/** Cut from the front if it is too long, so that a line number stays. */
function commentText(text: string): string {
  const characters = [...printable(text).replaceAll('"', "'")].slice(-LONGEST_COMMENT_BYTES);
  while (Buffer.byteLength(characters.join("")) > LONGEST_COMMENT_BYTES) characters.shift();
  return characters.join("");
}

export function commented({ text, json }: Piece, comment: string): Piece {
  const written = commentText(comment);
  return { text: `${text} comment "${written}"`, json: { elem: { val: json, comment: written } } };
}

function elementLines(elements: readonly Piece[]): string[] {
  const lines: string[] = [];
  for (const { text } of elements) {
    const last = lines.at(-1);
    if (last === undefined || last.length + text.length > PAGE_WIDTH - 14) lines.push(`${text},`);
    else lines[lines.length - 1] = `${last} ${text},`;
  }
  return lines;
}

function block(opening: string, lines: readonly string[]): string[] {
  return [`${opening} {`, ...lines.map((line) => (line === "" ? "" : `    ${line}`)), "}"];
}

/** The first line makes the table if it is missing, so that the second can always delete it. nft commits a file whole. */
export function tableText({ sets, chains }: NftTable): string {
  const setBlocks = sets.map(({ name, types, hasRanges, elements }) =>
    block(`set ${name}`, [
      `type ${types.join(" . ")}`,
      ...(hasRanges ? ["flags interval"] : []),
      ...block("elements =", elementLines(elements)),
    ]),
  );
  const chainBlocks = chains.map(({ name, hook, rules }) =>
    block(`chain ${name}`, [
      ...(hook ? [`type filter hook ${hook.name} priority ${hook.priority}; policy accept;`] : []),
      ...rules.map(
        ({ statements, comment }) =>
          `${statements.map(({ text }) => text).join(" ")} comment "${commentText(comment)}"`,
      ),
    ]),
  );
  const body = [...setBlocks, ...chainBlocks].flatMap((lines) => ["", ...lines]).slice(1);
  return [`table ${TABLE_NAME}`, `delete table ${TABLE_NAME}`, ...block(`table ${TABLE_NAME}`, body), ""].join("\n");
}

/** What `nft -j list table` would print once the text is loaded. */
export function tableJson({ sets, chains }: NftTable): string {
  const place = { family: TABLE.family, table: TABLE.name };
  const nftables = [
    { table: TABLE },
    ...sets.map(({ name, elements }) => ({ set: { ...place, name, elem: elements.map(({ json }) => json) } })),
    ...chains.map(({ name, hook }) => ({
      chain: {
        ...place,
        name,
        ...(hook && { type: "filter", hook: hook.name, prio: hook.priority, policy: "accept" }),
      },
    })),
    ...chains.flatMap(({ name, rules }) =>
      rules.map(({ statements, comment }) => ({
        rule: { ...place, chain: name, comment: commentText(comment), expr: statements.map(({ json }) => json) },
      })),
    ),
  ];
  return JSON.stringify({ nftables });
}
