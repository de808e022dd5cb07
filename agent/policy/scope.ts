import { didYouMean } from "../../lib/input/nearest.ts";
import { formatAddress, parseAddress } from "../../lib/ip/address.ts";
import { parseCidr } from "../../lib/ip/cidr.ts";
import { matchesGlob } from "./glob.ts";

/** Terms in canonical form: CIDRs, addresses, `interface:NAME` and the words of SCOPE_WORDS. */
export type Scope = readonly string[];

export const SCOPE_WORDS = ["loopback", "primary", "private", "any"] as const;
export const SCOPE_SYNONYMS: ReadonlyMap<string, string> = new Map([
  ["localhost", "loopback"],
  ["all", "any"],
]);
export const INTERFACE_PREFIX = "interface:";

/** The names, or globs, of a scope's `interface:NAME` terms. */
export function interfacesIn(scope: Scope): string[] {
  return scope.flatMap((term) => (term.startsWith(INTERFACE_PREFIX) ? term.slice(INTERFACE_PREFIX.length) : []));
}

/** The terms that hold whichever interface a packet arrives by. */
export function addressTermsIn(scope: Scope): Scope {
  return scope.filter((term) => !term.startsWith(INTERFACE_PREFIX));
}

/** Whether one of a scope's `interface:NAME` terms matches `name`. */
export function namesInterface(scope: Scope, name: string): boolean {
  return interfacesIn(scope).some((glob) => matchesGlob(glob, name));
}

/** The canonical form of a term, or undefined if it is none. */
export function parseScopeTerm(written: string): string | undefined {
  const text = written.trim();
  const word = SCOPE_SYNONYMS.get(text.toLowerCase()) ?? text.toLowerCase();
  if (SCOPE_WORDS.some((known) => known === word)) return word;
  if (word.startsWith(INTERFACE_PREFIX)) {
    const name = text.slice(INTERFACE_PREFIX.length).trimStart();
    return /^[^\s/\p{C}]+$/u.test(name) ? INTERFACE_PREFIX + name : undefined;
  }
  const [host = "", ...length] = text.split("/").map((part) => part.trim());
  const address = parseAddress(host);
  const term = address && [formatAddress(address), ...length].join("/");
  return term !== undefined && parseCidr(term) !== undefined ? term : undefined;
}

/** Why `written` is no term, to follow its quoted text in a message. */
export function scopeTermAdvice(written: string): string {
  const hint = didYouMean(written, [...SCOPE_WORDS, ...SCOPE_SYNONYMS.keys()]);
  return `is not a CIDR, an address, interface:NAME or one of ${SCOPE_WORDS.join(", ")}${hint}`;
}

/** Reads a scope written on one line, such as an annotation, with or without the brackets and quotes of a list. */
export function parseScopeText(text: string): Scope | undefined {
  const written = text.split(/[,;\n[\]"']/).filter((part) => part.trim() !== "");
  const terms = written.flatMap((part) => parseScopeTerm(part) ?? []);
  return terms.length > 0 && terms.length === written.length ? terms : undefined;
}
