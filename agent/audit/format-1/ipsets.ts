// The output of `ipset save`.
import { InputError } from "../../../lib/errors.ts";
import { partsOfType } from "../../../lib/ruleset/iptables/ipset.ts";
import { wordsOf } from "../../../lib/ruleset/iptables/save-file.ts";
import type { IpSet } from "../../../lib/ruleset/model.ts";

export function ipsetsInListing(text: string): IpSet[] {
  const sets = new Map<string, IpSet & { entries: string[]; exceptions: string[] }>();
  for (const line of text.split("\n").filter(Boolean)) {
    const [command, name = "", subject, ...options] = wordsOf(line);
    const after = (option: string): string | undefined =>
      options.includes(option) ? options[options.indexOf(option) + 1] : undefined;
    const set = sets.get(name);
    if (command === "create" && subject !== undefined) {
      const netmask = after("bitmask") ?? after("netmask");
      const hasPrefix = netmask !== undefined && /^\d{1,3}$/.test(netmask);
      sets.set(name, {
        name,
        parts: partsOfType(subject, netmask !== undefined && !hasPrefix),
        family: after("family") === "inet6" ? 6 : 4,
        prefixLength: hasPrefix ? Number(netmask) : undefined,
        entries: [],
        exceptions: [],
      });
    } else if (command === "add" && set !== undefined && subject !== undefined) {
      (options.includes("nomatch") ? set.exceptions : set.entries).push(subject);
    } else {
      throw new InputError(`a line is neither a set nor an entry: ${line.slice(0, 80)}`);
    }
  }
  return [...sets.values()];
}
