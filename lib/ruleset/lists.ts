// Sets and maps that rules change as the packet passes. Other clients' entries are in the listing.
import { only, type Ranges, rangesOf, span } from "../ip/ranges.ts";
import { anyOf, assign, constant, equals, field, operation, variable, varying, within } from "./build.ts";
import type { Action, Condition, Element, Expression } from "./model.ts";
import { ANY_VALUE, SIDE } from "./values.ts";

/**
 * What a rule did with a key. A `limited` entry has a limit of its own, which ends the rule of every lookup that finds
 * it. That of a `sometimesLimited` one ends some.
 */
export const LISTED = { unchanged: 0, added: 1, removed: 2, limited: 3, sometimesLimited: 16 } as const;

export interface ListEntry {
  readonly list: string;
  /** The parts of the packet that make the key, as the rule writes them. */
  readonly key: string;
}

const UNDER_OTHER_KEY = varying("a list that a rule has just changed under another key", span(0n, 3n));

/** A translation makes another key of the same words, so a change is stored together with the translations so far. */
function withSides(value: Expression, { key }: ListEntry): Expression {
  const sides = (/saddr|src/.test(key) ? SIDE.source : 0n) | (/daddr|dport|dst/.test(key) ? SIDE.destination : 0n);
  return operation(value, "^", operation(field("translatedSides"), "&", constant(sides)));
}

export function changeList(entry: ListEntry, change: number): Action[] {
  return [
    assign(variable(entry.list), constant(1), true),
    assign(variable(`${entry.list} ${entry.key}`), withSides(constant(change), entry), true),
  ];
}

function row(change: Ranges, isListChanged: Ranges, value: Expression): Element<Expression> {
  return { keys: [change, isListChanged], value, text: () => "" };
}

const PRESENT = rangesOf([LISTED.added, LISTED.limited].flatMap((how) => only(BigInt(how))));

const CHANGES = [
  row(only(BigInt(LISTED.sometimesLimited)), ANY_VALUE, { kind: "oneOf", values: PRESENT }),
  ...[LISTED.added, LISTED.removed, LISTED.limited].map((how) => row(only(BigInt(how)), ANY_VALUE, constant(how))),
  row(ANY_VALUE, only(0n), constant(LISTED.unchanged)),
  row(ANY_VALUE, ANY_VALUE, UNDER_OTHER_KEY),
];

/** One of `LISTED`, where `sometimesLimited` is `added` or `limited` by chance. */
export function changeOf(entry: ListEntry): Expression {
  const keys = [withSides(variable(`${entry.list} ${entry.key}`), entry), variable(entry.list)];
  return { kind: "mapped", lookup: { keys, elements: CHANGES } };
}

/** `listed` tells whether the key was on the list as it was read. */
export function isOnList(entry: ListEntry, listed: Condition, negated: boolean): Condition {
  const change = changeOf(entry);
  const joined = negated ? within(change, PRESENT) : equals(change, LISTED.added);
  return anyOf([[joined], [equals(change, LISTED.unchanged), listed]], negated);
}
