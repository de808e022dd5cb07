// ipsets over netlink. The tool refuses a set that a newer one made; the kernel does not.
import { isDeepStrictEqual } from "node:util";
import { codeOf } from "../../../lib/errors.ts";
import { partsOfType } from "../../../lib/ruleset/iptables/ipset.ts";
import type { IpSet } from "../../../lib/ruleset/model.ts";
import { packAttribute } from "../../netlink/attributes.ts";
import { familyFromNumber } from "../../netlink/families.ts";
import type { InPlace } from "../../netlink/in-place.ts";
import { type NetlinkSocket, NLM_F_DUMP } from "../../netlink/socket.ts";
import { addressText, protocolText } from "../decode/values.ts";
import { attributesOf, HEADER_SIZE } from "./nf-tables.ts";

// From linux/netfilter/ipset/ip_set.h.
const LIST = (6 << 8) | 7;
const OLDEST_PROTOCOL = 6;
const COMMAND = { PROTOCOL: 1, NAME: 2, TYPE: 3, FAMILY: 5, HEADER: 7, ENTRIES: 8 } as const;
const HEADER = { BITMASK: 12, NETMASK: 20 } as const;
const ENTRY = { PORT: 4, PROTOCOL: 7, FLAGS: 8, MARK: 10, MAC: 17, NAME: 18, INTERFACE: 23 } as const;
/** The attributes of an entry's first address and its prefix length, and those of its second. */
const NETWORKS = [
  [1, 3],
  [20, 21],
] as const;
/** A bit for each attribute of an entry that changes by itself: its time-out, and its counts of bytes and packets. */
const TICKING = (1 << 6) | (1 << 24) | (1 << 25);
const FLAG = { PHYSDEV: 0x2, NOMATCH: 0x4, WILDCARD: 0x80 } as const;

type PartWriter = (entry: InPlace) => string;

/** An address is nested once more, under its family's number. */
function nestedAddress(holder: InPlace): string {
  return addressText(holder.slice(4, 16));
}

function networkWriter([addressType, lengthType]: readonly [number, number]): PartWriter {
  return (entry) => {
    const holder = entry.get(addressType);
    if (holder === undefined) return "";
    const length = entry.get(lengthType)?.number();
    const isHost = length === undefined || length === (holder.length - 4) * 8;
    return isHost ? nestedAddress(holder) : `${nestedAddress(holder)}/${length}`;
  };
}

const OTHER_WRITERS: Readonly<Record<string, PartWriter>> = {
  port(entry) {
    const [protocol, port] = [entry.get(ENTRY.PROTOCOL)?.number(), entry.get(ENTRY.PORT)?.number()];
    return protocol === undefined ? `${port}` : `${protocolText(protocol)}:${port}`;
  },
  mark: (entry) => `0x${entry.get(ENTRY.MARK)?.number().toString(16).padStart(8, "0")}`,
  mac: (entry) => (entry.get(ENTRY.MAC)?.bytes().toString("hex") ?? "").toUpperCase().replace(/..(?!$)/g, "$&:"),
  set: (entry) => entry.get(ENTRY.NAME)?.text() ?? "",
  iface(entry) {
    const flags = entry.get(ENTRY.FLAGS)?.number() ?? 0;
    const kind = flags & FLAG.PHYSDEV ? "physdev:" : flags & FLAG.WILDCARD ? "wildcard:" : "";
    return `${kind}${entry.get(ENTRY.INTERFACE)?.text()}`;
  },
};

/** One for each part of a type such as `hash:ip,port,net`. */
function writersOf(type: string): PartWriter[] {
  const networks = [...NETWORKS];
  return (type.split(":")[1] ?? "").split(",").map((part) => {
    const attributes = part === "ip" || part === "net" ? networks.shift() : undefined;
    return attributes ? networkWriter(attributes) : (OTHER_WRITERS[part] ?? (() => "?"));
  });
}

/** The kernel refuses to swap or destroy a set while it is being listed, so the messages are decoded afterwards. */
function listSet(socket: NetlinkSocket, name: string): InPlace[] {
  const version = packAttribute(COMMAND.PROTOCOL, Buffer.from([OLDEST_PROTOCOL]));
  const query = Buffer.concat([Buffer.alloc(HEADER_SIZE), version, packAttribute(COMMAND.NAME, name)]);
  try {
    return socket.request(LIST, NLM_F_DUMP, query).map(({ payload }) => attributesOf(payload));
  } catch (error) {
    if (codeOf(error) === "ENOENT") return [];
    throw error;
  }
}

/** One message's entries. */
interface Piece extends Pick<IpSet, "entries" | "exceptions"> {
  /** With what ticks set to zero. */
  readonly bytes: Buffer;
}

function pieceOf(list: InPlace, type: string): Piece {
  const [first = () => "?", ...others] = writersOf(type);
  const [entries, exceptions]: [string[], string[]] = [[], []];
  for (const entry of list.items()) {
    let text = first(entry);
    for (let part = 0; part < others.length; part++) text += `,${(others[part] as PartWriter)(entry)}`;
    ((entry.get(ENTRY.FLAGS)?.number() ?? 0) & FLAG.NOMATCH ? exceptions : entries).push(text);
  }
  return { bytes: list.bytes(), entries, exceptions };
}

interface Known {
  readonly outline: Omit<IpSet, "entries" | "exceptions">;
  readonly pieces: readonly Piece[];
  readonly set: IpSet;
}

function decodeSet(name: string, first: InPlace, messages: readonly InPlace[], known: Known | undefined): Known {
  const [type, header] = [first.get(COMMAND.TYPE)?.text() ?? "", first.get(COMMAND.HEADER)];
  const outline = {
    name,
    parts: partsOfType(type, header?.get(HEADER.BITMASK) !== undefined),
    family: familyFromNumber(first.get(COMMAND.FAMILY)?.number()) ?? 4,
    prefixLength: header?.get(HEADER.NETMASK)?.number(),
  };
  const before = known !== undefined && isDeepStrictEqual(known.outline, outline) ? known.pieces : [];
  const pieces = messages.map((message, index): Piece => {
    const list = message.get(COMMAND.ENTRIES) ?? message.slice(0, 0);
    list.zeroInItems(TICKING);
    return before[index]?.bytes.equals(list.bytes()) ? before[index] : pieceOf(list, type);
  });
  if (known?.pieces.length === pieces.length && pieces.every((piece, index) => piece === before[index])) return known;
  const joined = (part: "entries" | "exceptions"): string[] =>
    ([] as string[]).concat(...pieces.map((one) => one[part]));
  return { outline, pieces, set: { ...outline, entries: joined("entries"), exceptions: joined("exceptions") } };
}

/**
 * Gives a function that lists the named sets, and the members of those that are lists. One that has just been destroyed
 * is left out. Nothing announces a change, so each call lists them, and decodes only the messages that differ.
 */
export function createIpsetReader(socket: NetlinkSocket): (names: Iterable<string>) => IpSet[] {
  let known = new Map<string, Known>();
  return (names) => {
    const wanted = new Set(names);
    const sets = new Map<string, Known>();
    for (const name of wanted) {
      const messages = listSet(socket, name);
      if (messages[0] === undefined) continue;
      const decoded = decodeSet(name, messages[0], messages, known.get(name));
      sets.set(name, decoded);
      if (decoded.set.parts[0] === "set") for (const member of decoded.set.entries) wanted.add(member);
    }
    known = sets;
    return Array.from(sets.values(), ({ set }) => set);
  };
}
