// The order in which a hook's base chains, conntrack and NAT see a packet.

import { groupBy } from "../../lib/group.ts";
import type { Family } from "../../lib/ip/address.ts";
import { type ChainFinder, chainFinder } from "../../lib/ruleset/calls.ts";
import type { Chain, HookName, Table } from "../../lib/ruleset/model.ts";
import { affects, dropsOrMarks, needConntrack, stateUse } from "./chain-use.ts";
import type { PlaneStage, PlaneStages } from "./plane-stages.ts";

/** One base chain, or several that share a priority across tables. */
export type Round = readonly [Chain, ...Chain[]];

export type Stage =
  | { readonly kind: "filter"; readonly chains: Round }
  | { readonly kind: "conntrack" }
  | { readonly kind: "plane"; readonly run: PlaneStage }
  /** NAT chains see no packet until something turns conntrack on, and that may be something other than a rule. */
  | { readonly kind: "nat"; readonly rounds: readonly Round[]; readonly mayBeIdle: boolean }
  /** Not all are chains, and they share a priority. Only the order within each queue, which is one table's, is known. */
  | { readonly kind: "unordered"; readonly queues: readonly (readonly Stage[])[] };

const CONNTRACK_PRIORITY = -200;
const DNAT_PRIORITY = -100;
const SNAT_PRIORITY = 100;

/** Stages of one priority. Tables that cannot affect each other may run in any order, so they run in the listed one. */
function untied(stages: readonly Stage[], find: ChainFinder): readonly Stage[] {
  const chainsOf = (queue: readonly Stage[]): Chain[] =>
    queue.flatMap((one) => (one.kind === "filter" ? one.chains : []));
  const queues = [...groupBy(stages, (stage) => (stage.kind === "filter" ? stage.chains[0].table : stage)).values()];
  if (queues.length === 1) return stages;
  if (stages.some(({ kind }) => kind !== "filter")) return [{ kind: "unordered", queues }];
  const uses = queues.map((queue) => stateUse(chainsOf(queue), find));
  const isTied = uses.map((one) => uses.some((other) => other !== one && (affects(one, other) || affects(other, one))));
  const [first, ...rest] = queues.filter((_, index) => isTied[index]).flatMap(chainsOf);
  if (first === undefined) return stages;
  return [...queues.filter((_, index) => !isTied[index]).flat(), { kind: "filter", chains: [first, ...rest] }];
}

function inOrder(prioritised: readonly (readonly [number, Stage])[], { find }: Hooked): Stage[] {
  const sorted = prioritised.toSorted(([a], [b]) => a - b);
  return [...groupBy(sorted, ([priority]) => priority).values()].flatMap((tied) =>
    untied(
      tied.map(([, one]) => one),
      find,
    ),
  );
}

function natRounds(chains: readonly Chain[]): Round[] {
  const sorted = chains.toSorted((a, b) => priorityOf(a) - priorityOf(b));
  return [...groupBy(sorted, priorityOf).values()].flatMap((tied): Round[] =>
    tied.every(({ table }) => table === tied[0].table) ? tied.map((chain) => [chain]) : [tied],
  );
}

interface Hooked {
  /** Each table's last first: of two in one table at one priority, the later runs first. */
  readonly bases: readonly Chain[];
  readonly find: ChainFinder;
}

export function hookedChains(tables: readonly Table[]): Hooked {
  const bases = tables.flatMap(({ chains }) => [...chains.values()].filter(({ hook }) => hook !== undefined).reverse());
  return { bases, find: chainFinder(tables) };
}

function baseChains({ bases }: Hooked, families: readonly string[], hook: HookName): Chain[] {
  return bases.filter((chain) => chain.hook?.name === hook && families.includes(chain.table.family));
}

function priorityOf(chain: Chain): number {
  return chain.hook?.priority ?? 0;
}

function filterStages(chains: readonly Chain[]): [number, Stage][] {
  const acts = ({ hook, rules }: Chain): boolean =>
    hook?.policy === "drop" || rules.some(({ clauses }) => clauses.length > 0);
  return chains.filter(acts).map((chain) => [priorityOf(chain), { kind: "filter", chains: [chain] }]);
}

export type IpHook = Exclude<HookName, "ingress" | "egress">;

function familiesOf(family: Family): string[] {
  return [family === 4 ? "ip" : "ip6", "inet"];
}

export type NatUse = "none" | "perhaps idle" | "active";

export function natUseOf(tables: readonly Table[], family: Family): NatUse {
  const chains = tables
    .filter((table) => familiesOf(family).includes(table.family))
    .flatMap((table) => [...table.chains.values()]);
  if (!chains.some(({ hook }) => hook?.translates)) return "none";
  return needConntrack(chains, family) ? "active" : "perhaps idle";
}

export function ipStages(
  hooked: Hooked,
  planes: readonly PlaneStages[],
  family: Family,
  hook: IpHook,
  nat: NatUse,
): Stage[] {
  const chains = baseChains(hooked, familiesOf(family), hook);
  const stages = filterStages(chains.filter((chain) => !chain.hook?.translates));
  const comesFirst = hook === "prerouting" || hook === "output";
  if (comesFirst) stages.push([CONNTRACK_PRIORITY, { kind: "conntrack" }]);
  for (const added of planes.flatMap((plane) => plane.hooked ?? []))
    if (added.hook === hook) stages.push([added.priority, { kind: "plane", run: added.stage }]);
  // All of a hook's NAT chains run together at one priority; their own only orders them.
  const natChains = chains.filter((chain) => chain.hook?.translates);
  if (nat !== "none" && hook !== "forward") {
    const mayBeIdle = nat === "perhaps idle" && natChains.some((chain) => dropsOrMarks(chain, hooked.find));
    stages.push([comesFirst ? DNAT_PRIORITY : SNAT_PRIORITY, { kind: "nat", rounds: natRounds(natChains), mayBeIdle }]);
  }
  return inOrder(stages, hooked);
}

/** Ingress and egress chains belong to devices. */
export function deviceStages(hooked: Hooked, hook: "ingress" | "egress", device: string): Stage[] {
  const isAttached = ({ hook: attachment }: Chain): boolean =>
    attachment?.devices?.some((name) =>
      name.endsWith("*") ? device.startsWith(name.slice(0, -1)) : name === device,
    ) ?? true;
  return inOrder(filterStages(baseChains(hooked, ["netdev", "inet"], hook).filter(isAttached)), hooked);
}

/** What a frame passes on its way from a bridge's port to the bridge itself. */
export function bridgeStages(hooked: Hooked): Stage[] {
  return (["prerouting", "input"] as const).flatMap((hook) =>
    inOrder(filterStages(baseChains(hooked, ["bridge"], hook)), hooked),
  );
}
