import type { ClusterNode, KubeProxySettings } from "../../../../collectors/kubernetes/facts.ts";
import { FAMILIES, type Family, familyOf } from "../../../../lib/ip/address.ts";
import { addressSet, includesAddress } from "../../../../lib/ip/cidr.ts";
import { isSubset } from "../../../../lib/ip/ranges.ts";
import { ANY_ADDRESS, LOOPBACK } from "../../../../lib/ip/well-known.ts";
import type { ObservedScope } from "../../../exposure/types.ts";
import type { IntendedScope } from "../proxy.ts";

/** IPVS shows its scope only as the addresses of existing NodePorts. */
export function shownFamilies({ mode, families, addresses }: ObservedScope): readonly Family[] {
  return mode === "ipvs" ? addresses.map(familyOf) : families;
}

/** One address of each family. `bindAddress` overrides the Node's, and a loopback one counts as none. */
function primaryAddresses({ bindAddress }: KubeProxySettings, node: ClusterNode): string[] {
  const candidates = [...(bindAddress === undefined ? [] : [bindAddress]), ...node.internalAddresses];
  return FAMILIES.flatMap((family) => candidates.find((address) => familyOf(address) === family) ?? []).filter(
    (address) => !includesAddress(LOOPBACK, address),
  );
}

/** Undefined when it rests on the Node's addresses, and those are not known. */
export function intendedScope(
  settings: KubeProxySettings,
  { mode }: ObservedScope,
  node: ClusterNode | undefined,
): IntendedScope | undefined {
  const isDefaultPrimary = mode === "nftables" && settings.nodePortAddresses.length === 0;
  const written = isDefaultPrimary ? ["primary"] : settings.nodePortAddresses;
  if (written.includes("primary") && !node?.internalAddresses.length) return undefined;
  const words: Readonly<Record<string, readonly string[]>> = {
    primary: node === undefined ? [] : primaryAddresses(settings, node),
    localhost: ["127.0.0.0/8", "::1/128"],
    all: ["0.0.0.0/0", "::/0"],
  };
  const scope = addressSet(written.flatMap((entry) => words[entry] ?? [entry]));
  // A family that the list leaves out is not closed, but wide open.
  const wildcardFamilies = FAMILIES.filter(
    (family) => scope[family].length === 0 || isSubset(ANY_ADDRESS[family], scope[family]),
  );
  const servesLoopback = mode === "iptables" && settings.localhostNodePorts !== false;
  return {
    wildcardFamilies,
    takes(address) {
      const family = familyOf(address);
      if (includesAddress(LOOPBACK, address) && !(servesLoopback && family === 4)) return false;
      return wildcardFamilies.includes(family) || includesAddress(scope, address);
    },
  };
}
