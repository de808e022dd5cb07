// The order in which a hook's base chains, conntrack and NAT see a packet.
import type { Family } from "../../../collectors/ip/address.ts";
import type { Chain, Condition, Expression, HookName, Table } from "../../../collectors/netfilter/model.ts";

export type Stage =
  | { readonly kind: "filter"; readonly chain: Chain }
  | { readonly kind: "conntrack" }
  | { readonly kind: "ipvs" }
  | { readonly kind: "nat"; readonly chains: readonly Chain[] }
  /** They share a priority, and no listing shows which was registered last and so runs first. */
  | { readonly kind: "unordered"; readonly stages: readonly Stage[] };

const CONNTRACK_PRIORITY = -200;
const DNAT_PRIORITY = -100;
const SNAT_PRIORITY = 100;
const IPVS_PRIORITY = 99;

function readsMark(part: Expression | Condition): boolean {
  switch (part.kind) {
    case "field":
      return part.field === "mark" || part.field.startsWith("connection");
    case "operation":
      return readsMark(part.left) || readsMark(part.right);
    case "in":
      return readsMark(part.key);
    case "any":
      return part.options.some((option) => option.some(readsMark));
    case "member":
    case "mapped":
      return part.lookup.keys.some(readsMark);
    default:
      return false;
  }
}

/** Whether the chain, or one that it leads to, sets a mark or stops tracking, and whether one looks at that. */
function stateUse(base: Chain): { writes: boolean; reads: boolean } {
  const use = { writes: false, reads: false };
  const chains = new Set([base]);
  for (const chain of chains) {
    for (const { conditions, action } of chain.rules.flatMap((rule) => rule.clauses)) {
      use.writes ||= action.kind === "set" || action.kind === "notrack";
      use.reads ||=
        action.kind === "set" ||
        conditions.some(readsMark) ||
        ("lookup" in action && action.lookup.keys.some(readsMark));
      for (const decision of action.kind === "verdictMap"
        ? action.lookup.elements.map(({ value }) => value)
        : [action]) {
        const target = "chain" in decision ? base.table.chains.get(decision.chain) : undefined;
        if (target !== undefined) chains.add(target);
      }
    }
  }
  return use;
}

function orderMatters(stages: readonly Stage[]): boolean {
  const chains = stages.flatMap((stage) => (stage.kind === "filter" ? [stage.chain] : []));
  if (chains.length < stages.length) return true;
  if (chains.every((chain) => chain.table === chains[0]?.table)) return false;
  const uses = chains.map(stateUse);
  return uses.some((writer) => writer.writes && uses.some((reader) => reader !== writer && reader.reads));
}

function inOrder(prioritised: readonly (readonly [number, Stage])[]): Stage[] {
  const priorities = [...new Set(prioritised.map(([priority]) => priority))].sort((a, b) => a - b);
  return priorities.flatMap((priority): Stage[] => {
    const stages = prioritised.filter(([other]) => other === priority).map(([, stage]) => stage);
    return stages.length > 1 && orderMatters(stages) ? [{ kind: "unordered", stages }] : stages;
  });
}

/** Of two in one table at one priority, the later runs first. */
function baseChains(tables: readonly Table[], families: readonly string[], hook: HookName): Chain[] {
  return tables
    .filter((table) => families.includes(table.family))
    .flatMap((table) => [...table.chains.values()].filter((chain) => chain.hook?.name === hook).reverse());
}

function priorityOf(chain: Chain): number {
  return chain.hook?.priority ?? 0;
}

function filterStages(chains: readonly Chain[]): [number, Stage][] {
  return chains.map((chain) => [priorityOf(chain), { kind: "filter", chain }]);
}

export type IpHook = Exclude<HookName, "ingress" | "egress">;

export function ipStages(tables: readonly Table[], family: Family, hook: IpHook): Stage[] {
  const families = [family === 4 ? "ip" : "ip6", "inet"];
  const chains = baseChains(tables, families, hook);
  const stages = filterStages(chains.filter((chain) => !chain.hook?.translates));
  const comesFirst = hook === "prerouting" || hook === "output";
  if (comesFirst) stages.push([CONNTRACK_PRIORITY, { kind: "conntrack" }]);
  if (hook === "input") stages.push([IPVS_PRIORITY, { kind: "ipvs" }]);
  // All of a hook's NAT chains run together at one priority; their own only orders them.
  const natChains = chains.filter((chain) => chain.hook?.translates).sort((a, b) => priorityOf(a) - priorityOf(b));
  const hasNat = tables.some(
    (table) => families.includes(table.family) && [...table.chains.values()].some((chain) => chain.hook?.translates),
  );
  if (hasNat && hook !== "forward")
    stages.push([comesFirst ? DNAT_PRIORITY : SNAT_PRIORITY, { kind: "nat", chains: natChains }]);
  return inOrder(stages);
}

/** Ingress and egress chains belong to devices. */
export function deviceStages(tables: readonly Table[], hook: "ingress" | "egress", device: string): Stage[] {
  const isAttached = ({ hook: attachment }: Chain): boolean =>
    attachment?.devices?.some((name) =>
      name.endsWith("*") ? device.startsWith(name.slice(0, -1)) : name === device,
    ) ?? true;
  return inOrder(filterStages(baseChains(tables, ["netdev", "inet"], hook).filter(isAttached)));
}

/** What a frame passes on its way from a bridge's port to the bridge itself. */
export function bridgeStages(tables: readonly Table[]): Stage[] {
  return (["prerouting", "input"] as const).flatMap((hook) =>
    inOrder(filterStages(baseChains(tables, ["bridge"], hook))),
  );
}

/** Whether NAT chain `later` might really run before `chain`. */
export function mayPrecede(later: Chain, chain: Chain): boolean {
  return later.table !== chain.table && priorityOf(later) === priorityOf(chain);
}
