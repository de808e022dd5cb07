// Next-hop objects. With net.ipv4.nexthop_compat_mode off, a route names only the number of one.
import { codeOf } from "../../lib/errors.ts";
import { readU32 } from "../netlink/bytes.ts";
import { familyFromNumber } from "../netlink/families.ts";
import { attributesOf, type InPlace } from "../netlink/in-place.ts";
import { type NetlinkSocket, NLM_F_DUMP } from "../netlink/socket.ts";
import { addressText } from "./rtnetlink-links.ts";

const RTM_GETNEXTHOP = 106;
const NHMSG_SIZE = 8;
const NHA = { ID: 1, GROUP: 2, OIF: 5, GATEWAY: 6, ENCAP_TYPE: 7 } as const;
const GROUP_MEMBER_SIZE = 8;

export interface NextHop {
  readonly index: number;
  readonly gateway: string | undefined;
  /** Its LWTUNNEL_ENCAP_ number. */
  readonly encapsulation: number | undefined;
}

/** By the object's number. A group has its members'. */
export type NextHops = ReadonlyMap<number, readonly NextHop[]>;

function membersOf(group: InPlace): number[] {
  const bytes = group.bytes();
  return Array.from({ length: bytes.length / GROUP_MEMBER_SIZE }, (_, at) => readU32(bytes, at * GROUP_MEMBER_SIZE));
}

export function dumpNextHops(netlink: NetlinkSocket): NextHops {
  const hops = new Map<number, readonly NextHop[]>();
  const groups = new Map<number, number[]>();
  try {
    for (const { payload } of netlink.request(RTM_GETNEXTHOP, NLM_F_DUMP, Buffer.alloc(NHMSG_SIZE))) {
      const attributes = attributesOf(payload, NHMSG_SIZE);
      const [id, group] = [attributes.u32(NHA.ID) ?? 0, attributes.get(NHA.GROUP)];
      const family = familyFromNumber(payload[0]);
      const gateway = family && addressText(attributes.get(NHA.GATEWAY), family);
      const encapsulation = attributes.get(NHA.ENCAP_TYPE)?.hostNumber();
      if (group === undefined) hops.set(id, [{ index: attributes.u32(NHA.OIF) ?? 0, gateway, encapsulation }]);
      else groups.set(id, membersOf(group));
    }
  } catch (error) {
    // Linux has had them since 5.3.
    if (codeOf(error) !== "EOPNOTSUPP") throw error;
  }
  for (const [id, members] of groups)
    hops.set(
      id,
      members.flatMap((member) => hops.get(member) ?? []),
    );
  return hops;
}
