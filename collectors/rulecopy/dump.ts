// The rules as the kernel lists them, undecoded. Sent back, these messages make the same rules, whichever tool wrote them.
import { codeOf } from "../../lib/errors.ts";
import type { NetfilterFacts } from "../../lib/ruleset/facts.ts";
import { connectNfTables, HEADER_SIZE, type KernelTable, query, SUBSYSTEM } from "../netfilter/kernel/nf-tables.ts";
import { choosesEndpoint } from "../netfilter/mirror/relevance.ts";
import { packAttribute } from "../netlink/attributes.ts";
import { attributesOf, InPlace } from "../netlink/in-place.ts";
import { NETLINK_NETFILTER, type NetlinkSocket, NLM_F_DUMP, openNetlink } from "../netlink/socket.ts";
import type { RuleCopy, TableCopy } from "./facts.ts";
import { createPacker } from "./messages.ts";

/** The types of the messages that make each. The next number asks for one, and the one after that deletes it. */
export const NEW = { table: 0, chain: 3, rule: 6, set: 9, elements: 12, object: 18, flowtable: 22 } as const;
export const IPSET_SUBSYSTEM = 6 << 8;
const IPSET = { LIST: 7, INDEX_BY_NAME: 14 } as const;
const IPSET_ATTRIBUTE = { PROTOCOL: 1, NAME: 2, FLAGS: 6, INDEX: 11 } as const;
const NAMES_ONLY = Buffer.from([0, 0, 0, 2]);

/** A kernel that lacks a part of netfilter has nothing of that kind. */
function unlessUnsupported<T>(list: () => T[]): T[] {
  try {
    return list();
  } catch (error) {
    if (["EINVAL", "EOPNOTSUPP", "EPROTONOSUPPORT"].includes(codeOf(error) ?? "")) return [];
    throw error;
  }
}

/** The chains that choose an endpoint are nearly all of a large node's rules, so only those in `wanted` are filled. */
export function copyTable(socket: NetlinkSocket, table: KernelTable, wanted: ReadonlySet<string>): TableCopy {
  const { family, familyNumber, name } = table;
  const packer = createPacker();
  /** Gives each one's attribute `nameType`. In every message, attribute 1 is the table's name. */
  function copy(type: number, holder: readonly string[], nameType?: number): string[] {
    const names: string[] = [];
    socket.visitThroughChanges(SUBSYSTEM | (type + 1), query(familyNumber, name, ...holder), (buffer, start, end) => {
      const attributes = new InPlace(buffer, start + HEADER_SIZE, end);
      if (holder.length === 0 && attributes.get(1)?.text() !== name) return;
      packer.add(type, attributes.bytes());
      if (nameType !== undefined) names.push(attributes.get(nameType)?.text() ?? "");
    });
    return names;
  }
  copy(NEW.table, []);
  for (const type of [NEW.object, NEW.flowtable]) unlessUnsupported(() => copy(type, []));
  for (const set of copy(NEW.set, [], 2)) copy(NEW.elements, [set]);
  const hollow: string[] = [];
  for (const chain of copy(NEW.chain, [], 3)) {
    if (choosesEndpoint(chain) && !wanted.has(chain)) hollow.push(chain);
    else copy(NEW.rule, [chain]);
  }
  return { family, familyNumber, name, messages: packer.text(), hollow };
}

function copyIpsets(socket: NetlinkSocket): RuleCopy["ipsets"] {
  function ask(command: number, flags: number, attribute: Buffer): InPlace[] {
    const version = packAttribute(IPSET_ATTRIBUTE.PROTOCOL, Buffer.from([command === IPSET.LIST ? 6 : 7]));
    return socket
      .request(IPSET_SUBSYSTEM | command, flags, Buffer.concat([Buffer.alloc(HEADER_SIZE), version, attribute]))
      .map(({ payload }) => attributesOf(payload, HEADER_SIZE));
  }
  return ask(IPSET.LIST, NLM_F_DUMP, packAttribute(IPSET_ATTRIBUTE.FLAGS, NAMES_ONLY)).map((listed) => {
    const name = listed.get(IPSET_ATTRIBUTE.NAME)?.text() ?? "";
    const named = packAttribute(IPSET_ATTRIBUTE.NAME, name);
    const packer = createPacker();
    for (const message of ask(IPSET.LIST, NLM_F_DUMP, named)) packer.add(IPSET.LIST, message.bytes());
    const index = ask(IPSET.INDEX_BY_NAME, 0, named)[0]?.get(IPSET_ATTRIBUTE.INDEX)?.number() ?? 0;
    return { name, index, messages: packer.text() };
  });
}

export function copyRules({ tables }: NetfilterFacts): RuleCopy {
  const socket = openNetlink(NETLINK_NETFILTER);
  const read = new Set(tables.flatMap(({ chains }) => chains.map(({ name }) => name)));
  try {
    return {
      tables: unlessUnsupported(connectNfTables(socket).tables).map((table) => copyTable(socket, table, read)),
      ipsets: unlessUnsupported(() => copyIpsets(socket)),
    };
  } finally {
    socket.close();
  }
}
