// Chains of different tables that share a priority. The one registered last runs first, and no listing shows which that is.
import { groupBy } from "../../lib/group.ts";
import { entryOf } from "../../lib/memoize.ts";
import type { Chain } from "../../lib/ruleset/model.ts";
import { type ChainResult, runBaseChain, type Walk } from "./chain.ts";
import { doubted, type Flow, type HookContext, type State } from "./flow.ts";
import { merged, sameEffects } from "./merge.ts";

/** The packets that pass everything in `queues`, in doubt, in each order that keeps every queue's own. */
export function inEveryOrder<T>(
  queues: readonly (readonly T[])[],
  flows: readonly Flow[],
  place: HookContext,
  walk: Walk,
  run: (item: T, flow: Flow) => readonly Flow[],
): readonly Flow[] {
  const why = `the order of ${place.hook} chains that share a priority`;
  // Orders that have run the same items so far go on together.
  let points = [{ left: queues, flows: flows.map((flow) => doubted(flow, why)) }];
  for (let steps = queues.flat().length; steps > 0; steps--) {
    const next = new Map<string, (typeof points)[number]>();
    for (const point of points) {
      for (const flow of merged(point.flows)) {
        for (const [index, [item, ...rest]] of point.left.entries()) {
          if (item === undefined) continue;
          walk.spend(1);
          const left = point.left.with(index, rest);
          const after = entryOf(next, left.map(({ length }) => length).join(), () => ({ left, flows: [] }));
          for (const part of run(item, flow)) after.flows.push(part);
        }
      }
    }
    points = [...next.values()];
  }
  return merged(points.flatMap((point) => point.flows));
}

/** Splits what a chain accepted by whether it left the packets in `state`. */
function byEffect({ accepted }: ChainResult, state: State): { ignored: Flow[]; marked: Flow[] } {
  const groups = groupBy(accepted, (part) => sameEffects(part.state, state));
  return { ignored: groups.get(true) ?? [], marked: groups.get(false) ?? [] };
}

/** Runs NAT chains that share a priority. Only packets on which two of them may act are in doubt. */
export function runTiedNat(chains: readonly Chain[], flow: Flow, place: HookContext, walk: Walk): ChainResult {
  const total: ChainResult = { accepted: [], translated: [], dropped: [], diverted: [] };
  const contested: Flow[] = [];

  /** The parts of `piece` that `rival` leaves alone when it meets them in `state`. The others are contested. */
  function ignoredBy(rival: Chain, piece: Flow, state: State): readonly Flow[] {
    const result = runBaseChain(rival, { ...piece, state }, place, walk);
    const { ignored, marked } = byEffect(result, state);
    const ended = [...result.dropped, ...result.diverted].map((ending) => ending.flow);
    const wanted = [...marked, ...result.translated, ...ended];
    if (wanted.length === 0) return [piece];
    for (const part of wanted) contested.push({ ...part, state: flow.state });
    return ignored.map((part) => {
      const kept = { ...part, state: piece.state };
      return part.state.doubt === undefined ? kept : doubted(kept, part.state.doubt);
    });
  }

  const ignoredByAll = (rivals: readonly Chain[], piece: Flow, state: State): readonly Flow[] =>
    rivals.reduce((left, rival) => left.flatMap((part) => ignoredBy(rival, part, state)), [piece]);

  /** Adds the packets that the chain has decided, less those that one of `rivals` might have met first. */
  function keepDecided(result: ChainResult, rivals: readonly Chain[]): void {
    for (const piece of result.translated)
      for (const part of ignoredByAll(rivals, piece, flow.state)) total.translated.push(part);
    for (const fate of ["dropped", "diverted"] as const)
      for (const { flow: piece, by } of result[fate])
        for (const part of ignoredByAll(rivals, piece, flow.state)) total[fate].push({ flow: part, by });
  }

  let untouched: readonly Flow[] = [flow];
  for (const [position, chain] of chains.entries()) {
    const [later, others] = [chains.slice(position + 1), chains.toSpliced(position, 1)];
    untouched = merged(untouched).flatMap((part) => {
      const result = runBaseChain(chain, part, place, walk);
      keepDecided(result, later);
      const { ignored, marked } = byEffect(result, flow.state);
      // The mark may be just what another chain waits for.
      for (const piece of marked.flatMap((one) => ignoredByAll(later, one, flow.state)))
        for (const kept of ignoredByAll(others, piece, piece.state)) total.accepted.push(kept);
      return ignored;
    });
  }

  const queues = [...groupBy(chains, ({ table }) => table).values()];
  const passed = inEveryOrder(queues, contested, place, walk, (chain, part) => {
    const result = runBaseChain(chain, part, place, walk);
    keepDecided(result, []);
    return result.accepted;
  });
  return { ...total, accepted: [...untouched, ...total.accepted, ...passed] };
}
