// Makes a table again from the messages in which the kernel listed it. Numbers are those of linux/netfilter/nf_tables.h.
import { EXTENSION, type KernelExpression, ruleIn } from "../../../collectors/netfilter/decode/expressions.ts";
import { query, SUBSYSTEM } from "../../../collectors/netfilter/kernel/nf-tables.ts";
import { packAttribute } from "../../../collectors/netlink/attributes.ts";
import type { InPlace } from "../../../collectors/netlink/in-place.ts";
import type { NetlinkRequest, NetlinkSocket } from "../../../collectors/netlink/socket.ts";
import { NEW } from "../../../collectors/rulecopy/dump.ts";
import type { TableCopy } from "../../../collectors/rulecopy/facts.ts";
import { type Message, unpackMessages } from "../../../collectors/rulecopy/messages.ts";
import { attempt } from "../../../lib/attempt.ts";
import { groupBy } from "../../../lib/group.ts";
import { entryOf } from "../../../lib/memoize.ts";
import type { Outline } from "./protocol.ts";
import { ACKNOWLEDGE, APPEND, attributesBut, CREATE, NESTED, numberBytes, retype, whole } from "./requests.ts";

/** For each type of message: the attribute with its handle, and the others that are only listed. */
const LISTED_ONLY: Readonly<Record<number, readonly number[]>> = {
  [NEW.table]: [4, 3, 7],
  [NEW.chain]: [2, 6],
  [NEW.rule]: [3, 6],
  [NEW.set]: [16, 19, 20],
  [NEW.object]: [6, 5],
  [NEW.flowtable]: [5, 4],
};
const RULE = { CHAIN: 2, COMPAT: 5, POSITION: 6 } as const;
const SET = { NAME: 2, FLAGS: 3, ID: 10, ELEMENTS: 3 } as const;
const SET_FLAG = { ANONYMOUS: 0x1, INTERVAL: 0x4, CONCATENATED: 0x80 } as const;
const CHAIN = { NAME: 3, FLAGS: 10, INLINE: 0x4 } as const;
const ELEMENT = { KEY: 1, FLAGS: 3, IS_END: 0x1 } as const;
const DYNSET_TIMEOUT = 6;
const EXTHDR = { INTO: 1, OFFSET: 3, LENGTH: 4, FLAGS: 5, FROM: 7 } as const;
const IGNORED = 0;
const FAMILY_NUMBERS: Readonly<Record<string, number>> = { inet: 1, ip: 2, arp: 3, netdev: 5, bridge: 7, ip6: 10 };
const BATCH = { BEGIN: 0x10, END: 0x11 } as const;
const NEW_ACCOUNT = 7 << 8;
const LIST_BYTES = 30_000;
/** Each handle that is to be skipped takes two messages. */
const HIGHEST_HANDLE = 20_000;

const handleOf = ({ type, attributes }: Message): number => attributes.get(LISTED_ONLY[type]?.[0] ?? 0)?.number() ?? 0;
const textOf = ({ attributes }: Message, type: number): string => attributes.get(type)?.text() ?? "";
const flagsOf = (attributes: InPlace, type: number): number => attributes.get(type)?.number() ?? 0;

function commit(socket: NetlinkSocket, requests: readonly NetlinkRequest[]): void {
  const edge = (type: number): NetlinkRequest => ({ type, flags: 0, parts: [Buffer.from([0, 0, 0, SUBSYSTEM >> 8])] });
  socket.sendAll([edge(BATCH.BEGIN), ...requests, edge(BATCH.END)]);
}

/** The counter that `-m nfacct` names, as kube-proxy's rules do. It lives outside any table. */
export function makeAccount(socket: NetlinkSocket, name: string): void {
  attempt(() => socket.request(NEW_ACCOUNT, CREATE | ACKNOWLEDGE, query(0, name)));
}

/** What the kernel lists as 0 where it was given nothing, and refuses to be given. */
function refusedIn({ name, data }: KernelExpression): InPlace[] {
  const zeros = (...types: number[]): InPlace[] =>
    types.flatMap((type) => data.get(type) ?? []).filter((one) => one.number() === 0);
  if (name === "dynset") return zeros(DYNSET_TIMEOUT);
  if (name !== "exthdr" || data.get(EXTHDR.INTO)) return [];
  return data.get(EXTHDR.FROM) ? zeros(EXTHDR.FLAGS) : zeros(EXTHDR.FLAGS, EXTHDR.OFFSET, EXTHDR.LENGTH);
}

/** An extension of iptables' checks the rule's protocol, which the kernel is told apart from the rule and never lists. */
function protocolOf(expressions: readonly KernelExpression[], familyNumber: number): Buffer[] {
  const loadsProtocol = ({ name, data }: KernelExpression): boolean =>
    name === "meta"
      ? data.get(2)?.number() === 16
      : name === "payload" &&
        `${[2, 3, 4].map((type) => data.get(type)?.number())}` === `1,${familyNumber === 2 ? 9 : 6},1`;
  const test = expressions.find((one, at) => one.name === "cmp" && at > 0 && loadsProtocol(expressions[at - 1] ?? one));
  if (test === undefined) return [];
  const [protocol, isNegated] = [test.data.get(3)?.get(1)?.number() ?? 0, test.data.get(2)?.number() !== 0];
  const compat = [packAttribute(1, numberBytes(protocol)), packAttribute(2, numberBytes(isNegated ? 2 : 0))];
  return [packAttribute(RULE.COMPAT | NESTED, Buffer.concat(compat))];
}

/** In lists that fit a message. Ranges go in as nft sends them: lowest first, and each start with its end. */
function elementLists(set: Message, messages: readonly Message[]): Buffer[] {
  const elements = messages.flatMap(({ attributes }) => attributes.get(SET.ELEMENTS)?.items() ?? []);
  const endOf = (element: InPlace): number => flagsOf(element, ELEMENT.FLAGS) & ELEMENT.IS_END;
  const flags = flagsOf(set.attributes, SET.FLAGS);
  const ordered =
    flags & SET_FLAG.INTERVAL && !(flags & SET_FLAG.CONCATENATED)
      ? elements
          .map((element) => ({
            element,
            key: element.get(ELEMENT.KEY)?.get(1)?.bytes().toString("latin1") ?? "\u0100",
          }))
          .sort((a, b) => (a.key === b.key ? endOf(b.element) - endOf(a.element) : a.key < b.key ? -1 : 1))
          .map(({ element }) => element)
      : elements;
  const lists: Buffer[][] = [];
  let size = LIST_BYTES;
  for (const element of ordered) {
    if (lists.length === 0 || (size >= LIST_BYTES && !endOf(element))) [lists[lists.length], size] = [[], 0];
    lists.at(-1)?.push(whole(element));
    size += element.length + 4;
  }
  return lists.map((list) => packAttribute(SET.ELEMENTS | NESTED, Buffer.concat(list)));
}

function requestsFor(socket: NetlinkSocket, copy: TableCopy, keepsHandles: boolean): NetlinkRequest[] {
  const { familyNumber, name: table } = copy;
  const byType = groupBy(unpackMessages(copy.messages), ({ type }) => type);
  const all = (type: number): readonly Message[] => byType.get(type) ?? [];
  const elements = groupBy(all(NEW.elements), (message) => textOf(message, SET.NAME));
  const [header, requests, accounts] = [query(familyNumber), [] as NetlinkRequest[], new Set<string>()];
  const add = (type: number, parts: Buffer[], flags = CREATE): unknown =>
    requests.push({ type: SUBSYSTEM | type, flags, parts });
  const isAnonymous = ({ attributes }: Message): boolean => (flagsOf(attributes, SET.FLAGS) & SET_FLAG.ANONYMOUS) !== 0;

  function fill(set: Message): void {
    const name = textOf(set, SET.NAME);
    for (const list of elementLists(set, elements.get(name) ?? []))
      add(NEW.elements, [query(familyNumber, table, name), list]);
  }

  function make(message: Message, place: readonly Buffer[] = [], flags = CREATE | APPEND): void {
    const { type, attributes } = message;
    const parts = [header, ...attributesBut(attributes, LISTED_ONLY[type] ?? []), ...place];
    if (type === NEW.set) parts.push(packAttribute(SET.ID, numberBytes(requests.length)));
    const expressions = type === NEW.rule ? ruleIn(attributes).expressions : [];
    for (const attribute of expressions.flatMap(refusedIn)) retype(attribute, () => IGNORED);
    const extensions = expressions.filter(({ name }) => name === "match" || name === "target");
    if (extensions.length > 0) parts.push(...protocolOf(expressions, familyNumber));
    for (const { data } of extensions)
      if (data.get(EXTENSION.NAME)?.text() === "nfacct") accounts.add(data.get(EXTENSION.INFO)?.text() ?? "");
    add(type, parts, type === NEW.rule ? flags : CREATE);
    if (type === NEW.set && isAnonymous(message)) fill(message);
  }

  /** A table numbers all that it holds as it is made, so they are made in that order, and each rule is put in its place. */
  function makeByHandle(messages: readonly Message[]): void {
    const spare = [
      header,
      packAttribute(1, table),
      packAttribute(2, "portscope-spare"),
      packAttribute(3, numberBytes(1)),
    ];
    const after = new Map<Message, number | undefined>();
    const lowestSoFar = new Map<string, number[]>();
    for (const rule of all(NEW.rule)) {
      const earlier = entryOf(lowestSoFar, textOf(rule, RULE.CHAIN), () => []);
      while ((earlier.at(-1) ?? 0) > handleOf(rule)) earlier.pop();
      after.set(rule, earlier.at(-1));
      earlier.push(handleOf(rule));
    }
    let next = 1;
    for (const message of messages.toSorted((a, b) => handleOf(a) - handleOf(b))) {
      if (handleOf(message) > HIGHEST_HANDLE) throw new Error("its handles are too high to be given again");
      for (; next++ < handleOf(message); ) {
        add(NEW.object, [...spare, packAttribute(4 | NESTED, Buffer.alloc(0))]);
        add(NEW.object + 2, spare, 0);
      }
      const position = after.get(message);
      if (position === undefined) make(message, [], CREATE);
      else make(message, [packAttribute(RULE.POSITION, numberBytes(position, 8))]);
    }
  }

  for (const message of all(NEW.table)) make(message);
  const holders = [NEW.chain, NEW.object, NEW.flowtable, NEW.set].flatMap(all);
  if (keepsHandles) makeByHandle([...holders, ...all(NEW.rule)]);
  else {
    // The body of a `jump { … }` takes no rule once it is jumped to. An inner one was made after the one around it.
    const inline = all(NEW.chain).filter(({ attributes }) => flagsOf(attributes, CHAIN.FLAGS) & CHAIN.INLINE);
    const ranks = new Map(inline.map((chain, at) => [textOf(chain, CHAIN.NAME), at + 1]));
    const rankOf = (rule: Message): number => ranks.get(textOf(rule, RULE.CHAIN)) ?? 0;
    const rules = inline.length === 0 ? all(NEW.rule) : all(NEW.rule).toSorted((a, b) => rankOf(b) - rankOf(a));
    for (const message of [...holders, ...rules]) make(message);
  }
  for (const set of all(NEW.set)) if (!isAnonymous(set)) fill(set);
  for (const name of accounts) makeAccount(socket, name);
  return requests;
}

/** One transaction: it throws, and leaves nothing, if the kernel refuses any part. */
export function restoreTable(socket: NetlinkSocket, copy: TableCopy, keepsHandles: boolean): void {
  commit(socket, requestsFor(socket, copy, keepsHandles));
}

/** For a table that cannot be made again: its chains, with an empty rule each, by which any change to it shows. */
export function makeStandIn(socket: NetlinkSocket, { family, name, chains }: Outline): void {
  const number = FAMILY_NUMBERS[family] ?? 0;
  const request = (type: number, ...parts: Buffer[]): NetlinkRequest => ({
    type: SUBSYSTEM | type,
    flags: CREATE,
    parts,
  });
  commit(socket, [
    request(NEW.table, query(number, name)),
    ...chains.flatMap((chain) => [
      request(NEW.chain, query(number, name), packAttribute(CHAIN.NAME, chain)),
      request(NEW.rule, query(number, name, chain)),
    ]),
  ]);
}
