// The established TCP sockets, from sock_diag.
import { FAMILIES } from "../../lib/ip/address.ts";
import { PROTOCOL_NUMBERS } from "../../lib/ip/protocol.ts";
import { writeU32 } from "../netlink/bytes.ts";
import { ADDRESS_FAMILIES } from "../netlink/families.ts";
import { NETLINK_SOCK_DIAG, NLM_F_DUMP, openNetlink } from "../netlink/socket.ts";
import type { Tally } from "./tally.ts";

const SOCK_DIAG_BY_FAMILY = 20;
const TCP_ESTABLISHED = 1;
/** Offsets in struct inet_diag_msg. */
const AT = { port: 4, address: 8, peer: 24 } as const;

/** Counts those whose own end has one of `ports`. */
export function countEstablished(tally: Tally, ports: ReadonlySet<number>): void {
  const netlink = openNetlink(NETLINK_SOCK_DIAG);
  try {
    for (const family of FAMILIES) {
      const size = family === 4 ? 4 : 16;
      const request = Buffer.alloc(56);
      request.set([ADDRESS_FAMILIES[family], PROTOCOL_NUMBERS.tcp]);
      writeU32(request, 1 << TCP_ESTABLISHED, 4);
      netlink.visit(SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, request, (buffer, start) => {
        const port = buffer.readUInt16BE(start + AT.port);
        if (!ports.has(port)) return;
        const address = tally.addressAt(buffer, start + AT.address, size);
        tally.add("tcp", address, port, false, tally.addressAt(buffer, start + AT.peer, size));
      });
    }
  } finally {
    netlink.close();
  }
}
