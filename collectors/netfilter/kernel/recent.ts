// The members of the lists that `-m recent` keeps. Only /proc shows them.
import { FAMILIES, familyOf } from "../../../lib/ip/address.ts";
import { recentSetName } from "../../../lib/ruleset/iptables/recent.ts";
import type { IpSet } from "../../../lib/ruleset/model.ts";
import { type FileTree, unlessAbsent } from "../../node/files.ts";
import { unlessSame } from "../unchanged.ts";

/** One set for each list and family that has members. Their times are left out, as those change with every packet. */
export function readRecentLists(proc: FileTree, before: readonly IpSet[]): IpSet[] {
  const folder = proc.under("1/net/xt_recent");
  return (unlessAbsent(folder.list("")) ?? []).toSorted().flatMap((list) => {
    const members = unlessAbsent(folder.text(list))?.match(/(?<=^src=)\S+/gm) ?? [];
    return FAMILIES.flatMap((family) => {
      const name = recentSetName(list, family);
      const entries = members.filter((address) => familyOf(address) === family).sort();
      const known = before.find((set) => set.name === name);
      return entries.length === 0 ? [] : unlessSame({ name, parts: ["ip"], family, entries, exceptions: [] }, known);
    });
  });
}
