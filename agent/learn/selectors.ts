// How a policy names some of a fleet's nodes.
import { groupBy } from "../../lib/group.ts";
import { byName } from "../../lib/natural-order.ts";
import type { NodeSelector } from "../policy/policy.ts";
import type { NodeDraft } from "./draft.ts";

type Node = Pick<NodeDraft, "name" | "labels">;

const ROLE_LABEL = /role|pool|group|tier/i;
/** These labels give a node's location or hardware, which seldom explains why it has a port. */
const INCIDENTAL_LABEL = /topology|failure-domain|instance-type|\/(arch|os)$|^feature\./;
/** Past this many names, an entry is better written once for each of a few roles. */
const MOST_NAMES = 8;
const MOST_ROLES = 3;

function rank(key: string): number {
  return ROLE_LABEL.test(key) ? 0 : INCIDENTAL_LABEL.test(key) ? 2 : 1;
}

/** Gives selectors that together match exactly these nodes. An undefined selector matches every node. */
export function createSelector(fleet: readonly Node[]): (members: ReadonlySet<Node>) => (NodeSelector | undefined)[] {
  const labels = fleet.flatMap((node) =>
    Object.entries(node.labels)
      // A label that spells the node's name is no better than the name.
      .filter(([key, value]) => !key.endsWith("/hostname") && value.toLowerCase() !== node.name.toLowerCase())
      .map(([key, value]) => ({ key, value, node })),
  );
  const holders = [...groupBy(labels, ({ key, value }) => `${key}=${value}`).values()].sort(
    ([a], [b]) => rank(a.key) - rank(b.key) || byName(a.key, b.key),
  );

  return (members) => {
    if (members.size === fleet.length) return [undefined];
    const within = holders.filter(
      (group) => group.every(({ node }) => members.has(node)) && (members.size > 1 || rank(group[0].key) < 2),
    );
    const selectorOf = ([{ key, value }]: (typeof holders)[number]): NodeSelector => ({ labels: { [key]: value } });
    const shared = within.find(({ length }) => length === members.size);
    if (shared) return [selectorOf(shared)];
    const roles = [...groupBy(within, ([{ key }]) => key).values()].find(
      (groups) => members.size > MOST_NAMES && groups.length <= MOST_ROLES && groups.flat().length === members.size,
    );
    return roles?.map(selectorOf) ?? [{ names: [...members].map(({ name }) => name) }];
  };
}
