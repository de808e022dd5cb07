import { groupBy } from "../../lib/group.ts";
import { counted, escapeInvisible, listed, PAGE_WIDTH, sections, wrap } from "../../lib/text.ts";
import { NOT_YET_APPROVED, type ServiceException } from "../policy/policy.ts";
import type { Scope } from "../policy/scope.ts";
import { nodeSelectorYaml, ownerPatternYaml, yamlList, yamlText } from "../policy/yaml-text.ts";
import type { Draft, DraftEntry } from "./draft.ts";

const MOST_LISTED = 20;

export function draftText(draft: Draft): string {
  return sections([
    heading(draft),
    ["version: 1"],
    draft.isAddition ? [] : profiles(draft),
    nodePorts(draft),
    allow(draft),
    clientSockets(draft),
    leftOver(draft),
  ]);
}

/** No character of `text` can end the comment. */
function comment(text: string, indent = ""): string[] {
  return wrap(escapeInvisible(text), PAGE_WIDTH - indent.length - 2).map((line) => `${indent}# ${line}`.trimEnd());
}

function heading({ names, collectedAt, unseen, isAddition, unreadClients }: Draft): string[] {
  const where = names.length === 1 ? names[0] : `${counted(names.length, "node")} (${listed(names, 4)})`;
  return [
    `DRAFT: what was open on ${where} at ${collectedAt}. Open does not mean intended.`,
    ...(isAddition
      ? ["It holds only what the given policy lacks. Name this file under include there, or copy its entries."]
      : []),
    ...(unseen.length === 0 ? [] : ["", "INCOMPLETE: ports may be missing, or wider here than they are.", ...unseen]),
    ...(unreadClients === undefined ? [] : [unreadClients]),
    "",
    `Review each entry. If the port should be closed, delete the entry and the audit will report it. If not, put the reason in place of "${NOT_YET_APPROVED}", and add approver and expires. An entry with no scope may answer on any address, and one with no from to anyone.`,
  ].flatMap((text) => comment(text));
}

function profiles({ stock }: Draft): string[] {
  const notes = [...groupBy(stock, ({ source }) => source)].map(
    ([source, ports]) => `Allowed by ${source}: ${listed([...new Set(ports.map(({ port }) => port))], MOST_LISTED)}.`,
  );
  return [...notes.flatMap((note) => comment(note)), "profiles: [auto]"];
}

function cautionOn(scope: Scope, indent: string): string[] {
  const caution =
    "CAUTION: this takes in every address of a family, those added later too. Prefer [primary] or [loopback].";
  return scope.some((term) => term === "any" || term.endsWith("/0")) ? comment(caution, indent) : [];
}

function nodePorts({ nodePorts: ports, nodePortScope: scope, exceptions }: Draft): string[] {
  const scopeLines = scope && [
    ...comment(`Where NodePorts answer now. They are ${listed(ports, MOST_LISTED)}.`, "  "),
    ...cautionOn(scope, "  "),
    `  scope: ${yamlList(scope)}`,
    `  reason: ${NOT_YET_APPROVED}`,
  ];
  const lines = [
    ...(scopeLines ?? []),
    ...(exceptions.length > 0 ? ["  services:"] : []),
    ...exceptions.flatMap(exceptionLines),
  ];
  return lines.length === 0 ? [] : ["nodePorts:", ...lines];
}

function exceptionLines({ namespace, service, scope, nodes, reason }: ServiceException): string[] {
  // A name that Kubernetes would refuse comes from a rule's comment, and the policy would refuse it too.
  const glob = (name: string): string => yamlText(name.replace(/[^a-z0-9*-]/g, "?"));
  return [
    ...cautionOn(scope, "    "),
    `    - namespace: ${glob(namespace)}`,
    ...(service === "*" ? [] : [`      service: ${glob(service)}`]),
    `      scope: ${yamlList(scope)}`,
    ...(nodes ? [`      nodes: ${nodeSelectorYaml(nodes)}`] : []),
    `      reason: ${reason}`,
  ];
}

/** What all nodes have comes first. Then the widest, since those matter most. */
function allow({ entries }: Draft): string[] {
  if (entries.length === 0) return ["allow: []"];
  const byNodes = groupBy(entries, ({ entry }) => (entry.nodes ? nodeSelectorYaml(entry.nodes) : ""));
  const blocks = [...byNodes.keys()].sort().flatMap(
    (nodes) =>
      byNodes
        .get(nodes)
        ?.toSorted((a, b) => b.width - a.width)
        .map(entryLines) ?? [],
  );
  return ["allow:", ...blocks.flatMap((lines, index) => (index === 0 ? lines : ["", ...lines]))];
}

function entryLines({ entry, notes }: DraftEntry): string[] {
  const owner = entry.owner && ownerPatternYaml(entry.owner);
  return [
    ...notes.flatMap((note) => comment(note, "  ")),
    ...(owner ? [] : comment("With no owner, this entry allows anything on the port.", "  ")),
    `  - ports: [${[...new Set(entry.ports.map(([low, high]) => (low === high ? low : `${low}-${high}`)))].join(", ")}]`,
    `    protocol: ${entry.protocols.join()}`,
    ...(owner ? [`    owner: ${owner}`] : []),
    ...(entry.scope ? [`    scope: ${yamlList(entry.scope)}`] : []),
    ...(entry.from ? [`    from: ${yamlList(entry.from)}`] : []),
    ...(entry.nodes ? [`    nodes: ${nodeSelectorYaml(entry.nodes)}`] : []),
    `    reason: ${entry.reason}`,
  ];
}

function clientSockets({ clientSockets: sockets }: Draft): string[] {
  if (sockets.length === 0) return [];
  return comment(
    `These have ports that the kernel gives to clients, whose replies need no entry: ${listed(sockets, MOST_LISTED)}. If one is a server, add an entry with its port, or the generated firewall closes it.`,
  );
}

function leftOver({ leftOver: findings }: Draft): string[] {
  if (findings.length === 0) return [];
  const ids = findings.slice(0, MOST_LISTED).map((id) => `- ${id}`);
  const more = findings.length > MOST_LISTED ? [`- and ${findings.length - MOST_LISTED} more`] : [];
  return ["No entry can allow these, so the audit will still report them, each with its fix:", ...ids, ...more].flatMap(
    (text) => comment(text),
  );
}
