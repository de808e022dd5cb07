// Makes the node's ipsets again. Numbers are those of linux/netfilter/ipset/ip_set.h.
import { packAttribute } from "../../../collectors/netlink/attributes.ts";
import type { InPlace } from "../../../collectors/netlink/in-place.ts";
import type { NetlinkSocket } from "../../../collectors/netlink/socket.ts";
import { IPSET_SUBSYSTEM } from "../../../collectors/rulecopy/dump.ts";
import type { RuleCopy } from "../../../collectors/rulecopy/facts.ts";
import { unpackMessages } from "../../../collectors/rulecopy/messages.ts";
import { attempt } from "../../../lib/attempt.ts";
import { ACKNOWLEDGE, attributesBut, NESTED, numberBytes, retype, whole } from "./requests.ts";

const COMMAND = { CREATE: 2, ADD: 9 } as const;
const ATTRIBUTE = { PROTOCOL: 1, NAME: 2, TYPE: 3, REVISION: 4, FAMILY: 5, HEADER: 7, ENTRIES: 8, LINE: 9 } as const;
/** How many entries, references and bytes it has. */
const COUNTS = [24, 25, 26];

/** The attributes that hold an address or a mask. */
const ADDRESSES = [1, 2, 12, 20, 22];
const NETWORK_ORDER = 0x4000;

/** The kernel lists an address without the flag that it asks for. */
function flagAddresses(holder: InPlace): void {
  for (const type of ADDRESSES)
    for (const address of holder.get(type)?.items() ?? []) retype(address, (was) => was | NETWORK_ORDER);
}

/** Gives the names of those that could not be made whole. */
export function restoreIpsets(socket: NetlinkSocket, ipsets: RuleCopy["ipsets"]): string[] {
  function send(command: number, name: string, attributes: readonly Buffer[]): void {
    const start = [
      Buffer.alloc(4),
      packAttribute(ATTRIBUTE.PROTOCOL, Buffer.from([6])),
      packAttribute(ATTRIBUTE.NAME, name),
    ];
    socket.request(IPSET_SUBSYSTEM | command, ACKNOWLEDGE, Buffer.concat([...start, ...attributes]));
  }
  const sets = ipsets.map((set) => ({ ...set, messages: attempt(() => unpackMessages(set.messages)) ?? [] }));
  const failed = new Set<string>();
  const tryFor = (name: string, step: () => void): void => {
    if (attempt(() => [step()]) === undefined) failed.add(name);
  };

  // The kernel gives each set the lowest free index, so a spare one fills each hole.
  let index = 0;
  for (const { name, index: wanted, messages } of sets.toSorted((a, b) => a.index - b.index)) {
    tryFor(name, () => {
      const first = messages[0]?.attributes;
      const header = first?.get(ATTRIBUTE.HEADER);
      if (first === undefined || header === undefined) throw new Error("It has no header.");
      flagAddresses(header);
      const kind = [ATTRIBUTE.TYPE, ATTRIBUTE.REVISION, ATTRIBUTE.FAMILY].flatMap((type) => first.get(type) ?? []);
      const settings = packAttribute(ATTRIBUTE.HEADER | NESTED, Buffer.concat(attributesBut(header, COUNTS)));
      for (; index <= wanted; index++)
        send(COMMAND.CREATE, index === wanted ? name : `portscope-spare-${index}`, [...kind.map(whole), settings]);
    });
  }
  // Afterwards, since a list holds other sets.
  for (const { name, messages } of sets) {
    for (const entries of messages.flatMap(({ attributes }) => attributes.get(ATTRIBUTE.ENTRIES) ?? [])) {
      for (const entry of entries.items()) flagAddresses(entry);
      if (entries.length > 0)
        tryFor(name, () => send(COMMAND.ADD, name, [packAttribute(ATTRIBUTE.LINE, numberBytes(0)), whole(entries)]));
    }
  }
  return [...failed];
}
