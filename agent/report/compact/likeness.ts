// Findings on alike ports differ in a few words: the port, a Service's name, a table's. Each is kept as those words and
// a pattern that they share, in which {{0}} stands for the port and {{1}} and up for the words.
import { entryOf } from "../../../lib/memoize.ts";
import { haveSameMembers } from "../../../lib/shallow.ts";
import type { Finding } from "../model.ts";

type Members = Readonly<Record<string, unknown>>;
type Fill = (words: readonly string[]) => unknown;

const HOLE = /\{\{(\d)\}\}/;
/** Too long to be found inside a hole, and with nothing that could start or end one. */
const WORD = /^[\w.-]{3,256}$/;
/** The part of a generated table's name that differs from fix to fix. */
const TABLE_SUFFIX = /(?<=portscope_)[0-9a-f]{6,64}/g;
const MOST_WORDS = 9;
/** These are checked as they stand when a report is read, and are the same for alike findings. */
const WITHOUT_HOLES: ReadonlySet<string> = new Set(["rule", "severity", "protocol", "addresses", "kind"]);
/** A member with more text than this is put together only when it is read, and then not kept. */
const MOST_EAGER_LENGTH = 100;

export interface PortPattern {
  /** Its `port` is 0. */
  readonly pattern: object;
  /** The port comes first. */
  readonly words: readonly string[];
}

const LIKENESS = Symbol("likeness");
type Filled = { readonly [LIKENESS]?: PortPattern & { readonly fills: ReadonlyMap<string, Fill | undefined> } };

/** Undefined for a value with no hole, which is used as it is. */
function fillerOf(value: unknown): Fill | undefined {
  if (typeof value === "string") {
    const parts = value.split(HOLE);
    if (parts.length === 1) return undefined;
    return (words) => parts.map((part, index) => (index % 2 === 0 ? part : words[Number(part)])).join("");
  }
  if (typeof value !== "object" || value === null) return undefined;
  const fills = Object.entries(value).flatMap(([key, member]) => {
    const fill = fillerOf(member);
    return fill ? [{ key, fill }] : [];
  });
  if (fills.length === 0) return undefined;
  return (words) => {
    const copy = Array.isArray(value) ? value.slice() : { ...value };
    for (const { key, fill } of fills) Reflect.set(copy, key, fill(words));
    return copy;
  };
}

/** One getter for all patterns: where objects differ in theirs, V8 makes each a hash table of several times the size. */
const GETTERS: ReadonlyMap<string, PropertyDescriptor> = new Map(
  ["message", "fix", "steps"].map((key) => [
    key,
    {
      enumerable: true,
      get(this: Filled): unknown {
        const { fills, words = [] } = this[LIKENESS] ?? {};
        return fills?.get(key)?.(words);
      },
    },
  ]),
);

/** Makes a function that gives what a pattern stands for with these words. */
export function instancesOf<T extends object>(pattern: T): (port: number, words: readonly string[]) => T {
  const members = Object.entries(pattern).map(([key, value]) => {
    const fill = fillerOf(value);
    const isLazy = fill !== undefined && JSON.stringify(value).length > MOST_EAGER_LENGTH;
    return { key, value, fill, getter: isLazy ? GETTERS.get(key) : undefined };
  });
  const fills = new Map(members.map(({ key, fill }) => [key, fill]));
  const member: PropertyDescriptor = { enumerable: true, writable: true, configurable: true };
  return (port, others) => {
    const words = [String(port)].concat(others);
    // Assigned by key, a dozen members would turn it into a hash table of several times the size.
    const instance = {};
    for (const { key, value, fill, getter } of members) {
      if (!getter) member.value = key === "port" ? port : fill ? fill(words) : value;
      Object.defineProperty(instance, key, getter ?? member);
    }
    return Object.defineProperty(instance, LIKENESS, { value: { pattern, words, fills } }) as T;
  };
}

function wordsOf({ port, owner, fix }: Finding): string[] {
  const names = [owner?.service, owner?.workload, owner?.pod, owner?.container, owner?.namespace];
  const words = new Set([...(fix.match(TABLE_SUFFIX) ?? []), ...names.filter((name) => name && WORD.test(name))]);
  return [String(port), ...([...words] as string[]).slice(0, MOST_WORDS)];
}

/** Undefined if a text could be mistaken for a hole. */
function patternOf(finding: Finding, words: readonly string[]): Members | undefined {
  const holes = words.map((word, index) => ({ word, hole: `{{${index}}}` }));
  // A word may hold the port, which therefore goes last. But a port of one digit could be found in a hole.
  const order = (words[0] as string).length === 1 ? holes : [...holes.slice(1), ...holes.slice(0, 1)];
  let isPlain = true;
  const withHoles = (value: unknown, isFixed: boolean): unknown => {
    if (typeof value === "string") {
      isPlain &&= !value.includes("{{");
      let text = value;
      if (!isFixed) for (const { word, hole } of order) text = text.replaceAll(word, hole);
      return text;
    }
    if (typeof value !== "object" || value === null) return value;
    if (Array.isArray(value)) return value.map((item) => withHoles(item, isFixed));
    const copy: Record<string, unknown> = {};
    for (const key of Object.keys(value)) copy[key] = withHoles((value as Members)[key], WITHOUT_HOLES.has(key));
    return copy;
  };
  const pattern = Object.assign(withHoles(finding, false) as Members, { port: 0 });
  return isPlain ? pattern : undefined;
}

/** Makes a function that gives the finding for another port, and the same words. Members without the port are kept. */
function twinsOf(finding: Finding, { pattern, words }: PortPattern): (port: number) => Finding {
  const varying = Object.entries(pattern)
    .filter(([, value]) => JSON.stringify(value)?.includes("{{0}}"))
    .map(([key, value]) => ({ key, fill: fillerOf(value) as Fill }));
  return (port) => {
    const twin = { ...finding, port };
    const filling = words.with(0, String(port));
    for (const { key, fill } of varying) Reflect.set(twin, key, fill(filling));
    return twin;
  };
}

/** Makes a function whose equal patterns are one object. It gives nothing for a finding that is not about one port. */
export function createLikenessFinder(): (finding: Finding) => PortPattern | undefined {
  const byText = new Map<string, object>();
  let last: { finding: Finding; likeness: PortPattern; twinAt?: (port: number) => Finding } | undefined;

  /** Most findings of a large report are the one before them, with another port. */
  function likeTheLast(finding: Finding, port: number): PortPattern | undefined {
    if (last === undefined || last.finding.fix !== finding.fix) return undefined;
    last.twinAt ??= twinsOf(last.finding, last.likeness);
    if (!haveSameMembers(last.twinAt(port), finding)) return undefined;
    return { pattern: last.likeness.pattern, words: last.likeness.words.with(0, String(port)) };
  }

  function likenessOf(finding: Finding): PortPattern | undefined {
    const known = (finding as Filled)[LIKENESS];
    if (known !== undefined || finding.port === undefined) return known;
    const alike = likeTheLast(finding, finding.port);
    if (alike !== undefined) return alike;
    const words = wordsOf(finding);
    const pattern = patternOf(finding, words);
    last = pattern && {
      finding,
      likeness: { pattern: entryOf(byText, JSON.stringify(pattern), () => pattern), words },
    };
    return last?.likeness;
  }

  return likenessOf;
}
