// One rule for all the ports that are let in alike, however many entries allow them.
import { groupBy } from "../../lib/group.ts";
import { FAMILIES, type Family } from "../../lib/ip/address.ts";
import { type Ranges, rangesOf, subtract } from "../../lib/ip/ranges.ts";
import { ANY_ADDRESS, LOOPBACK } from "../../lib/ip/well-known.ts";
import { listed } from "../../lib/text.ts";
import { segmentsOf } from "../walk/segments.ts";
import {
  ACCEPT,
  addressField,
  addressRange,
  arrivesOn,
  commented,
  header,
  match,
  meta,
  oneOf,
  type Piece,
  portRange,
  type WrittenRule,
  type WrittenSet,
  word,
} from "../what-if/nft.ts";
import type { Admission } from "./admissions.ts";

const MOST_INLINE_RANGES = 8;
const MOST_SOURCES_NAMED = 3;

interface AdmissionRules {
  readonly sets: readonly WrittenSet[];
  readonly rules: readonly WrittenRule[];
}

/** The shorter of "is one of" and "is none of". No match if all are wanted, and undefined if none is. */
function addressMatch(family: Family, field: "saddr" | "daddr", addresses: Ranges): Piece[] | undefined {
  // No loopback address gets as far as these rules, so those may fall on either side.
  const wanted = subtract(addresses, LOOPBACK[family]).length === 0 ? [] : addresses;
  const unwanted = subtract(subtract(ANY_ADDRESS[family], addresses), LOOPBACK[family]);
  if (wanted.length === 0) return undefined;
  if (unwanted.length === 0) return [];
  const plain = wanted.filter((range) => subtract([range], LOOPBACK[family]).length > 0);
  const [op, ranges] = unwanted.length < plain.length ? (["!=", unwanted] as const) : (["==", plain] as const);
  return [match(addressField(family, field), op, oneOf(ranges.map((range) => addressRange(family, range))))];
}

/** The matches of each rule that an admission needs: one for both families if it names no address, else one for each. */
function conditionsOf({ device, destinations, senders }: Admission): Piece[][] {
  const inFamilies = FAMILIES.flatMap((family) => {
    const [to, from] = [
      addressMatch(family, "daddr", destinations[family]),
      addressMatch(family, "saddr", senders[family]),
    ];
    return to && from ? [{ family, matches: [...to, ...from] }] : [];
  });
  const isForAll = inFamilies.length === FAMILIES.length && inFamilies.every(({ matches }) => matches.length === 0);
  const rules = isForAll
    ? [[]]
    : inFamilies.map(({ family, matches }) =>
        matches.length > 0 ? matches : [match(meta("nfproto"), "==", word(`ipv${family}`))],
      );
  return rules.map((matches) => (device === undefined ? matches : [arrivesOn(device), ...matches]));
}

/** Each port under the first source that allows it, in the order of their numbers. */
function elementsOf(admissions: readonly Admission[]): Piece[] {
  const { bounds, items } = segmentsOf(admissions, ({ ports }) => ports);
  const pieces = bounds.map((range, index) => ({ range, source: items[index]?.[0]?.source ?? "" }));
  return [...groupBy(pieces, ({ source }) => source)]
    .flatMap(([source, own]) => rangesOf(own.map(({ range }) => range)).map((range) => ({ range, source })))
    .sort((a, b) => Number(a.range[0] - b.range[0]))
    .map(({ range, source }) => commented(portRange(range), source));
}

/** `setName` tells the sets of one call from those of another. */
export function admissionRules(admissions: readonly Admission[], setName = "ports"): AdmissionRules {
  const sets: WrittenSet[] = [];
  const planned = admissions.map((admission) => ({ admission, conditions: conditionsOf(admission) }));
  const alike = groupBy(
    planned.filter(({ conditions }) => conditions.length > 0),
    ({ admission, conditions }) =>
      JSON.stringify([admission.protocol, conditions.map((matches) => matches.map(({ text }) => text))]),
  );
  const portSets = new Map<string, Piece>();

  /** A few ports of one source stand in the rule. Rules that let in the same ports share a set. */
  function portsOf(members: readonly Admission[], sourceCount: number, protocol: string): Piece {
    const ports = rangesOf(members.flatMap(({ ports }) => ports));
    if (sourceCount === 1 && ports.length <= MOST_INLINE_RANGES) return oneOf(ports.map(portRange));
    const elements = sourceCount === 1 ? ports.map(portRange) : elementsOf(members);
    const key = `${protocol} ${elements.map(({ text }) => text)}`;
    const name = `${protocol}_${setName}_${sets.length + 1}`;
    if (!portSets.has(key)) {
      portSets.set(key, word(`@${name}`));
      sets.push({ name, types: ["inet_service"], hasRanges: true, elements });
    }
    return portSets.get(key) as Piece;
  }

  const rules = [...alike.values()].flatMap((group) => {
    const [{ admission, conditions }] = group;
    const members = group.map((member) => member.admission);
    const sources = [...new Set(members.map(({ source }) => source))];
    const ports = match(
      header(admission.protocol, "dport"),
      "==",
      portsOf(members, sources.length, admission.protocol),
    );
    const comment = listed(sources, MOST_SOURCES_NAMED);
    return conditions.map((matches) => ({ statements: [ports, ...matches, ACCEPT], comment }));
  });
  return { sets, rules };
}
