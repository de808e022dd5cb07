// Many nodes' drafts as one. What only some nodes have is allowed only on those.
import { groupBy } from "../../lib/group.ts";
import { addressSet, includesAddress } from "../../lib/ip/cidr.ts";
import { counted, listed } from "../../lib/text.ts";
import { NOT_YET_APPROVED, type ServiceException } from "../policy/policy.ts";
import { cidrsOf } from "../policy/resolve-scope.ts";
import type { Scope } from "../policy/scope.ts";
import { type Draft, type DraftEntry, type NodeDraft, sharesNumberWith } from "./draft.ts";
import { createSelector } from "./selectors.ts";

type Select = ReturnType<typeof createSelector>;

interface Scoped {
  readonly node: NodeDraft;
  readonly scope: Scope | undefined;
}

const NODES_NAMED = 3;

const nodesOf = (items: readonly { readonly node: NodeDraft }[]): Set<NodeDraft> =>
  new Set(items.map(({ node }) => node));

function namesOf(items: readonly { readonly node: NodeDraft }[]): string {
  return listed(
    [...nodesOf(items)].map(({ name }) => name),
    NODES_NAMED,
  );
}

function unionOf(scopes: readonly (Scope | undefined)[]): Scope {
  const terms = new Set(scopes.flatMap((scope) => scope ?? []));
  return terms.has("any")
    ? ["any"]
    : [...(terms.has("loopback") ? ["loopback"] : []), ...cidrsOf(addressSet([...terms]))];
}

/** Nodes in different subnets share one scope, if no node has an address that lies only in another node's subnets. */
function shareScopes<T extends Scoped>(items: readonly T[]): T[] {
  const sort = ({ scope }: Scoped): string => `${scope?.filter((term) => !/^[\da-f.:]+(\/[1-9]\d*)?$/.test(term))}`;
  return [...groupBy(items, sort).values()].flatMap((group) => {
    if (group.every(({ scope }) => `${scope}` === `${group[0].scope}`)) return group;
    const scope = unionOf(group.map((item) => item.scope));
    const shared = addressSet(scope);
    return group.map((item) => {
      const own = addressSet(item.scope ?? []);
      const isWider = item.node.addresses.some(
        (address) => includesAddress(shared, address) && !includesAddress(own, address),
      );
      return isWider || item.scope?.join() === "loopback" ? item : { ...item, scope };
    });
  });
}

function mergeEntries(nodes: readonly NodeDraft[], select: Select): DraftEntry[] {
  const isDisplaced = sharesNumberWith(nodes.flatMap(({ entries }) => entries));
  const sightings = nodes.flatMap((node) =>
    [...node.entries, ...node.stockEntries.filter(isDisplaced)].flatMap((draft) => {
      const { ports, scope, ...terms } = draft.entry;
      const kind = JSON.stringify([terms, draft.likeness]);
      return ports.map((range) => ({ node, draft, range, scope, kind }));
    }),
  );
  // First find the nodes of each port. Then ports that are alike, and on the same nodes, share an entry.
  const ports = [...groupBy(sightings, ({ kind, range }) => `${kind} ${range}`).values()].flatMap((port) => [
    ...groupBy(shareScopes(port), ({ scope }) => `${scope}`).values(),
  ]);
  const alike = groupBy(ports, (port) =>
    JSON.stringify([port[0].kind, port[0].scope, port.map(({ node }) => node.name)]),
  );
  return [...alike.values()].flatMap((group) => {
    const [first] = group;
    const { node, draft, scope } = first.reduce((widest, other) =>
      other.draft.width > widest.draft.width ? other : widest,
    );
    const ranges = group.map(([{ range }]) => range).sort(([a], [b]) => a - b);
    const members = nodesOf(first);
    const where =
      members.size === 1
        ? `On ${node.name}.`
        : `On ${members.size === nodes.length ? "every node" : counted(members.size, "node")}, as on ${node.name}:`;
    const [seen, ...cautions] = draft.notes;
    return select(members).map((selector) => ({
      ...draft,
      entry: { ...draft.entry, ports: ranges, scope, nodes: selector },
      notes: [`${where} ${seen}`, ...cautions],
    }));
  });
}

function mergeExceptions(
  items: readonly (Scoped & { readonly exception: ServiceException })[],
  select: Select,
): ServiceException[] {
  const services = groupBy(items, ({ exception }) => `${exception.namespace}/${exception.service}`);
  return [...services.values()]
    .flatMap((service) => [...groupBy(shareScopes(service), ({ scope }) => `${scope}`).values()])
    .flatMap((group) =>
      select(nodesOf(group)).map((nodes) => ({ ...group[0].exception, scope: group[0].scope ?? [], nodes })),
    );
}

/** A policy has one scope for NodePorts: that of most nodes. The others get an exception for all their Services. */
function mergeNodePorts(nodes: readonly NodeDraft[], select: Select): Pick<Draft, "nodePortScope" | "exceptions"> {
  const scoped = shareScopes(nodes.flatMap((node) => (node.nodePortScope ? { node, scope: node.nodePortScope } : [])));
  const [usual, ...others] = [...groupBy(scoped, ({ scope }) => `${scope}`).values()].sort(
    (a, b) => b.length - a.length,
  );
  const own = nodes.flatMap((node) =>
    node.exceptions.map((exception) => ({ node, exception, scope: exception.scope })),
  );
  const odd = others.flat();
  // No exception can match a NodePort whose Service is unknown.
  if (odd.some(({ node }) => !node.knowsServices))
    return { nodePortScope: unionOf(scoped.map(({ scope }) => scope)), exceptions: [] };
  const exception = { source: "the draft", namespace: "*", service: "*", scope: [], reason: NOT_YET_APPROVED };
  return {
    nodePortScope: usual?.[0].scope,
    exceptions: mergeExceptions([...own, ...odd.map((item) => ({ ...item, exception }))], select),
  };
}

/** `problems` are the files and nodes that were left out. */
export function mergeDrafts(nodes: readonly NodeDraft[], problems: readonly string[]): Draft {
  const [first] = nodes;
  if (first && nodes.length === 1) return { ...first, unseen: [...problems, ...first.unseen] };
  const select = createSelector(nodes);
  const causes = groupBy(
    nodes.flatMap((node) => node.unseen.map((cause) => ({ node, cause }))),
    ({ cause }) => cause,
  );
  return {
    names: nodes.map(({ name }) => name),
    collectedAt:
      nodes
        .map(({ collectedAt }) => collectedAt)
        .sort()
        .at(-1) ?? "",
    isAddition: first?.isAddition ?? false,
    unseen: [...problems, ...[...causes].map(([cause, group]) => `On ${namesOf(group)}: ${cause}`)],
    entries: mergeEntries(nodes, select),
    nodePorts: [...new Set(nodes.flatMap(({ nodePorts }) => nodePorts))],
    ...mergeNodePorts(nodes, select),
    clientSockets: [...new Set(nodes.flatMap(({ clientSockets }) => clientSockets))],
    unreadClients: nodes.find(({ unreadClients }) => unreadClients)?.unreadClients,
    stock: nodes.flatMap(({ stock }) => stock),
    leftOver: [...new Set(nodes.flatMap(({ leftOver }) => leftOver))],
  };
}
