// The multicast groups that each interface has joined. Older kernels neither list nor announce them over netlink.
import { addressFromBytes, formatAddress } from "../../lib/ip/address.ts";
import { entryOf } from "../../lib/memoize.ts";
import { IS_LITTLE_ENDIAN } from "../netlink/bytes.ts";
import { type FileTree, unlessAbsent } from "../node/files.ts";
import type { NetworkFacts } from "./facts.ts";

/** By the interface's index. */
function readGroups(net: FileTree, wanted: ReadonlySet<number>): Map<number, string[]> {
  const groups = new Map<number, string[]>();
  const add = (index: number, bytes: Buffer): void => {
    if (wanted.has(index)) entryOf(groups, index, () => []).push(formatAddress(addressFromBytes(bytes)));
  };
  // An interface's line, and then an indented one for each group, as a number in the machine's byte order.
  let index = 0;
  for (const [, link, group] of (unlessAbsent(net.text("igmp")) ?? "").matchAll(/^(\d+)\t|^\t+(\w{8}) /gm)) {
    if (group === undefined) index = Number(link);
    else add(index, IS_LITTLE_ENDIAN ? Buffer.from(group, "hex").reverse() : Buffer.from(group, "hex"));
  }
  // No packet from a link is taken for a group of scope 0 or 1.
  for (const [, link, group = ""] of (unlessAbsent(net.text("igmp6")) ?? "").matchAll(/^(\d+) .* (ff\w[^01]\w{28}) /gm))
    add(Number(link), Buffer.from(group, "hex"));
  return groups;
}

/** Gives each external interface its groups, and the very same facts if it has them already. */
export function withGroups(facts: NetworkFacts, net: FileTree): NetworkFacts {
  const external = new Set(facts.interfaces.filter(({ zone }) => zone === "external").map(({ index }) => index));
  const joined = readGroups(net, external);
  const interfaces = facts.interfaces.map((link) => {
    const groups = external.has(link.index) ? (joined.get(link.index) ?? []).sort() : undefined;
    return groups === undefined || groups.join() === link.groups?.join() ? link : { ...link, groups };
  });
  return interfaces.every((link, at) => link === facts.interfaces[at]) ? facts : { ...facts, interfaces };
}
