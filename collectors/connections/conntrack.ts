// The connections that no socket of the node's shows: those that are forwarded, and those to a UDP or SCTP server.
// Numbers are those of linux/netfilter/nfnetlink_conntrack.h.
import { PROTOCOL_NUMBERS, PROTOCOLS, type Protocol } from "../../lib/ip/protocol.ts";
import { InPlace } from "../netlink/in-place.ts";
import { NETLINK_NETFILTER, openNetlink } from "../netlink/socket.ts";
import type { Tally } from "./tally.ts";

const GET = (1 << 8) | 1;
const HEADER_SIZE = 4;
const ENTRY = { ORIGINAL: 1, REPLY: 2, STATUS: 3, STATE: 4 } as const;
const TUPLE = { ADDRESSES: 1, TRANSPORT: 2 } as const;
const TRANSPORT = { PROTOCOL: 1, SOURCE_PORT: 2, PORT: 3 } as const;
const TCP_ESTABLISHED = 3;
const DESTINATION_NAT = 0x20;
const PROTOCOL_NAMES = new Map<number | undefined, Protocol>(PROTOCOLS.map((name) => [PROTOCOL_NUMBERS[name], name]));

type IsServed = (protocol: Protocol, address: string, port: number) => boolean;

function count(entry: InPlace, tally: Tally, isServed: IsServed, hasIpvs: boolean): void {
  // Most entries are of TCP connections that a socket shows. Only they and SCTP's have a state, and TCP's is attribute 1.
  const tcpState = entry.get(ENTRY.STATE)?.get(1);
  if (tcpState && !hasIpvs && !((entry.get(ENTRY.STATUS)?.number() ?? 0) & DESTINATION_NAT)) return;
  const [original, reply] = [entry.get(ENTRY.ORIGINAL), entry.get(ENTRY.REPLY)];
  const transport = original?.get(TUPLE.TRANSPORT);
  const protocol = PROTOCOL_NAMES.get(transport?.get(TRANSPORT.PROTOCOL)?.number());
  const port = transport?.get(TRANSPORT.PORT)?.number();
  const [source, destination] = original?.get(TUPLE.ADDRESSES)?.items() ?? [];
  const replier = reply?.get(TUPLE.ADDRESSES)?.items()[0];
  if (!protocol || !port || !source || !destination || !replier) return;
  const textOf = ({ buffer, start, length }: InPlace): string => tally.addressAt(buffer, start, length);
  const address = textOf(destination);
  // IPVS translates with no NAT flag in the entry's status, so the two directions are compared.
  const forwarded =
    textOf(replier) !== address || reply?.get(TUPLE.TRANSPORT)?.get(TRANSPORT.SOURCE_PORT)?.number() !== port;
  const counts =
    protocol === "tcp"
      ? forwarded && tcpState?.get(1)?.number() === TCP_ESTABLISHED
      : forwarded || isServed(protocol, address, port);
  if (counts) tally.add(protocol, address, port, forwarded, textOf(source));
}

export function countTracked(tally: Tally, isServed: IsServed, hasIpvs: boolean): void {
  const netlink = openNetlink(NETLINK_NETFILTER);
  try {
    netlink.visitThroughChanges(GET, Buffer.alloc(HEADER_SIZE), (buffer, start, end) =>
      count(new InPlace(buffer, start + HEADER_SIZE, end), tally, isServed, hasIpvs),
    );
  } finally {
    netlink.close();
  }
}
