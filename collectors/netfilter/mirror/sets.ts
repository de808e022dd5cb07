// A table's named sets and maps, kept up to date element by element.
import { entryOf } from "../../../lib/memoize.ts";
import type { NftSet } from "../../../lib/ruleset/nft/schema.ts";
import type { InterfaceNames } from "../decode/nft-constants.ts";
import { describeSet, Elements, elementsIn, type SetDescription, timeLeftOf } from "../decode/nft-elements.ts";
import { type Change, holderOf } from "../kernel/journal.ts";
import type { KernelTable, NfTables } from "../kernel/nf-tables.ts";
import { isSetOfClients } from "./relevance.ts";

/** The kernel's walk through a set can miss an element while expired ones are being collected. */
const MAX_AGE_MS = 600_000;

interface Kept {
  readonly description: SetDescription;
  readonly elements: Elements;
  /** Until the next change. */
  facts: NftSet | undefined;
  /** Nothing announces that an element has expired, so the set is read again when the first one may have. */
  staleAt: number;
  mayHaveSkipped: boolean;
}

export interface SetMirror {
  elements(name: string): Elements;
  facts(name: string): NftSet;
  /** Takes equal objects in place of those that `facts` gave. */
  adopt(sets: readonly NftSet[]): void;
  /** An anonymous set looks up the interfaces that it holds with `nameOf`. */
  describe(name: string, nameOf: InterfaceNames): SetDescription;
  /** Tells whether it changed, or outdated, a set that is held. */
  note(change: Change): boolean;
  /** Forgets those that may have changed unannounced: by expiry, by packets or by an interface's name. Tells if any. */
  expire(changedByPackets: ReadonlySet<string>, interfaceNames: ReadonlyMap<number, string>): boolean;
  keepOnly(names: ReadonlySet<string>): void;
  settle(): void;
}

export function createSetMirror(table: KernelTable, kernel: NfTables): SetMirror {
  const kept = new Map<string, Kept>();
  const namesInterfaces = new Set<string>();
  let names: ReadonlyMap<number, string> = new Map();
  /** An announcement that is read now was made after this. */
  let caughtUpAt = performance.now();

  function read(description: SetDescription): Kept {
    const elements = new Elements(description);
    const startedAt = performance.now();
    let shortestLife = MAX_AGE_MS;
    const mayHaveSkipped =
      !isSetOfClients(table.name, description.name) &&
      kernel.elements(table, description.name, (message) => {
        for (const element of elementsIn(message)) {
          elements.add(element);
          if (description.hasTimeouts) shortestLife = Math.min(shortestLife, timeLeftOf(element) ?? MAX_AGE_MS);
        }
      });
    const staleAt = description.hasTimeouts ? startedAt + shortestLife : Number.POSITIVE_INFINITY;
    return { description, elements, facts: undefined, staleAt, mayHaveSkipped };
  }

  /** Tells whether the set is right afterwards. A removal during a dump makes that skip an element. */
  function apply(set: Kept, { attributes, isRemoval }: Change): boolean {
    set.facts = undefined;
    for (const element of elementsIn(attributes)) {
      if (isRemoval) set.elements.remove(element);
      else set.elements.add(element);
      set.staleAt = Math.min(set.staleAt, caughtUpAt + (timeLeftOf(element) ?? Number.POSITIVE_INFINITY));
    }
    return !(isRemoval && set.mayHaveSkipped);
  }

  function describe(name: string, nameOf: InterfaceNames): SetDescription {
    const description = kept.get(name)?.description;
    if (description !== undefined) return description;
    const attributes = kernel.set(table, name);
    if (attributes === undefined) throw new Error(`The kernel does not describe set ${name}.`);
    return describeSet(attributes, nameOf);
  }

  function get(name: string): Kept {
    const nameOf: InterfaceNames = (index) => {
      namesInterfaces.add(name);
      return names.get(index);
    };
    return entryOf(kept, name, () => read(describe(name, nameOf)));
  }

  return {
    elements: (name) => get(name).elements,
    facts(name): NftSet {
      const set = get(name);
      const { size, statements } = set.description;
      set.facts ??= { name, size, stmt: statements, elem: set.elements.list() };
      return set.facts;
    },
    adopt(sets): void {
      for (const facts of sets) get(facts.name).facts = facts;
    },
    describe,
    note(change): boolean {
      const name = change.subject === "set" || change.subject === "elements" ? holderOf(change) : "";
      const set = kept.get(name);
      if (set === undefined) return false;
      if (change.subject === "set" || !apply(set, change)) kept.delete(name);
      return true;
    },
    expire(changedByPackets, interfaceNames): boolean {
      const [count, now] = [kept.size, performance.now()];
      if (interfaceNames !== names) {
        for (const name of namesInterfaces) kept.delete(name);
        namesInterfaces.clear();
      }
      names = interfaceNames;
      for (const [name, { staleAt }] of kept)
        if (now >= staleAt || (changedByPackets.has(name) && !isSetOfClients(table.name, name))) kept.delete(name);
      return kept.size < count;
    },
    keepOnly(names): void {
      for (const name of kept.keys()) if (!names.has(name)) kept.delete(name);
    },
    settle(): void {
      caughtUpAt = performance.now();
      for (const set of kept.values()) set.mayHaveSkipped = false;
    },
  };
}
