// Takes first packets through the OpenFlow tables of one bridge.

import type { Bridge } from "../../../collectors/openflow/facts.ts";
import { groupBy } from "../../../lib/group.ts";
import { parseAddress } from "../../../lib/ip/address.ts";
import { entryOf } from "../../../lib/memoize.ts";
import { field } from "../../../lib/ruleset/build.ts";
import type { Element, Lookup } from "../../../lib/ruleset/model.ts";
import { lookUp } from "../../walk/evaluate.ts";
import { changed, doubted, type Flow, type Forward, type HookContext } from "../../walk/flow.ts";
import { type StageExits, translated } from "../../walk/plane-stages.ts";
import { type FlowEntry, parseEntry, topLevel } from "./flow-text.ts";
import { type Frame, KEY_FIELDS, matchOf } from "./match.ts";

/** What the plane does with packets that leave the tables. */
export interface Switching {
  readonly place: HookContext;
  readonly exits: StageExits;
  /** `port` is a number, `LOCAL` or `NORMAL`. */
  output(flow: Flow, port: string, entry: FlowEntry): void;
  /** The entry does something that is not understood. */
  lose(flow: Flow, what: string, entry: FlowEntry): void;
  /** The packets of `flow`, each with the forward that they belong to when this entry changes their destination. */
  forwardsOf(flow: Flow, entry: FlowEntry): readonly (readonly [Flow, Forward])[];
}

export interface Pipeline {
  readonly entries: readonly FlowEntry[];
  run(flow: Flow, inPort: string, switching: Switching): void;
}

/** A table is cut after each entry that may or may not match, so that the packets can also go on below it. */
type Tiers = readonly Lookup<{ readonly entry: FlowEntry; readonly unknown: string | undefined }>[];

const KEYS = KEY_FIELDS.map(field);
/** A table may be entered again after conntrack has seen the packet. */
const MOST_VISITS = 3;
const MOST_STEPS = 100_000;
const NEW_CONNECTION = ["trk", "new"];

const OUTPUT = /^(?:output:)?(\d+|LOCAL|NORMAL)$/;
const JUMP = /^(?:goto_table:|resubmit\(,)(\d+)\)?$/;
const CHANGES_FRAME = /^(mod_dl_(src|dst):|(set_field|move|load):.*->(eth_(src|dst)|NXM_OF_ETH_(SRC|DST)\[\])$)/;
/** A match on the VLAN is never settled, so a change to it changes nothing here. */
const HARMLESS = /^(drop|note:.*|(strip|pop)_vlan|(push_vlan|mod_vlan_(vid|pcp)):\w+|set_field:.*->vlan_(vid|pcp))$/;
const NAT = /^nat\((src|dst)=(?:\[([\da-f:]+)\]|([\d.]+|[\da-f:]+))(?::(\d+))?\)$/;

function isLoop(visited: readonly number[]): boolean {
  return visited.filter((table) => table === visited.at(-1)).length > MOST_VISITS;
}

function tiersOf(entries: readonly FlowEntry[], frame: Frame): Tiers {
  const tiers: Element<{ entry: FlowEntry; unknown: string | undefined }>[][] = [[]];
  for (const entry of entries) {
    const match = matchOf(entry, frame);
    if (match === undefined) continue;
    tiers.at(-1)?.push({ keys: match.keys, value: { entry, unknown: match.unknown }, text: () => entry.text });
    if (match.unknown !== undefined) tiers.push([]);
  }
  return tiers.map((elements) => ({ keys: KEYS, elements }));
}

interface Tracking {
  /** Where a copy of the packet goes on. */
  readonly table: number | undefined;
  readonly nat: { readonly side: string; readonly address: bigint; readonly port: bigint | undefined } | undefined;
}

/** Undefined for any other action, and for a `ct` with a part that is not understood. */
function trackingOf(action: string): Tracking | undefined {
  const inside = /^ct(?:\((.*)\))?$/.exec(action);
  if (inside === null) return undefined;
  let [table, nat, marks]: [Tracking["table"], Tracking["nat"], boolean] = [undefined, undefined, false];
  for (const part of topLevel(inside[1] ?? "")) {
    const [, side = "", bracketed, bare, port] = NAT.exec(part) ?? [];
    const address = parseAddress(bracketed ?? bare ?? "")?.value;
    if (address !== undefined) nat = { side, address, port: port === undefined ? undefined : BigInt(port) };
    else if (/^table=\d+$/.test(part)) table = Number(part.slice("table=".length));
    else if (part.startsWith("exec(")) marks = true;
    else if (!/^(commit|force|nat|zone=.*)$/.test(part)) return undefined;
  }
  // A later table could match on the mark, which is not followed.
  return marks && table !== undefined ? undefined : { table, nat };
}

export function pipelineOf({ name, mac, flows }: Bridge): Pipeline {
  const entries = flows.map(parseEntry).sort((a, b) => b.priority - a.priority);
  const tables = groupBy(entries, ({ table }) => table);
  const compiled = new Map<string, Tiers>();

  function tiersFor(table: number, frame: Frame): Tiers {
    const key = `${table} ${frame.family} ${frame.protocol} ${frame.inPort} ${frame.mac} ${frame.connection}`;
    return entryOf(compiled, key, () => tiersOf(tables.get(table) ?? [], frame));
  }

  function run(first: Flow, inPort: string, switching: Switching): void {
    const { place, exits } = switching;
    let stepsLeft = MOST_STEPS + entries.length;

    /** `isLast` is false where the entry that led here also does something else with the packets. */
    function enter(table: number, flow: Flow, frame: Frame, visited: readonly number[], isLast: boolean): void {
      let rest = [flow];
      for (const tier of tiersFor(table, frame)) {
        const unmatched: Flow[] = [];
        for (const part of rest) {
          lookUp(tier, part, place, (piece, element) => {
            if (element === undefined) return void unmatched.push(piece);
            const { entry, unknown } = element.value;
            const taken = unknown === undefined ? piece : doubted(piece, `the match ${unknown} in a flow of ${name}`);
            if (unknown !== undefined) unmatched.push(taken);
            act(entry, 0, exits.note(taken, `${name} has the flow ${entry.text}`), frame, [...visited, table], isLast);
          });
        }
        rest = unmatched;
      }
      if (isLast) for (const part of rest) exits.refuse(part, `no flow in table ${table} of ${name} takes it`);
    }

    /** Runs the entry's actions from `index` on. `mayRefuse` holds until one of them has sent the packets somewhere. */
    function act(
      entry: FlowEntry,
      index: number,
      flow: Flow,
      frame: Frame,
      visited: readonly number[],
      mayRefuse: boolean,
    ): void {
      const action = entry.actions[index];
      if (action === undefined) {
        if (mayRefuse) exits.refuse(flow, "that flow drops it");
        return;
      }
      const next = (part: Flow, stillMayRefuse: boolean, changes: Partial<Frame> = {}): void =>
        act(entry, index + 1, part, { ...frame, ...changes }, visited, stillMayRefuse);
      const isLast = mayRefuse && index === entry.actions.length - 1;
      const [port, table, tracking] = [OUTPUT.exec(action)?.[1], JUMP.exec(action)?.[1], trackingOf(action)];
      if (isLoop(visited) || --stepsLeft < 0) switching.lose(flow, `the flows of ${name}, which loop`, entry);
      else if (port !== undefined) {
        // Open vSwitch sends nothing back by the port that it came in on.
        if (port !== inPort) switching.output(flow, port, entry);
        next(flow, mayRefuse && port === inPort);
      } else if (table !== undefined) {
        enter(Number(table), flow, frame, visited, isLast);
        next(flow, false);
      } else if (tracking !== undefined) {
        const connection = tracking.nat ? [...NEW_CONNECTION, `${tracking.nat.side[0]}nat`] : NEW_CONNECTION;
        for (const part of translate(flow, tracking.nat, entry)) {
          if (tracking.table === undefined) next(part, mayRefuse);
          else enter(tracking.table, part, { ...frame, connection }, visited, isLast);
        }
        if (tracking.table !== undefined) next(flow, false);
      } else if (CHANGES_FRAME.test(action)) next(flow, mayRefuse, { mac: undefined });
      else if (HARMLESS.test(action)) next(flow, mayRefuse);
      else switching.lose(flow, `the action ${action} in a flow of ${name}`, entry);
    }

    function translate(flow: Flow, nat: Tracking["nat"], entry: FlowEntry): Flow[] {
      if (nat === undefined) return [flow];
      if (nat.side === "src") return [changed(flow, { fromAddress: nat.address })];
      return switching
        .forwardsOf(flow, entry)
        .map(([part, forward]) => translated(part, forward, nat.address, nat.port));
    }

    enter(0, first, { family: place.family, protocol: place.protocol, inPort, mac, connection: [] }, [], true);
  }

  return { entries, run };
}
