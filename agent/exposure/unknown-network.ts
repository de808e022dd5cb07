// A kind of link or a part of a route that nobody listed may be a way in, so it makes the audit incomplete.
import type { NetworkFacts } from "../../collectors/network/facts.ts";
import { listed } from "../../lib/text.ts";
import type { Gap } from "../report/model.ts";

/** What arrives by one of these meets the hooks under the link's own name, or that of its master. */
const KNOWN_KINDS: ReadonlySet<string> = new Set(
  [
    "bridge bond team openvswitch vrf dsa hsr batadv",
    "veth netkit dummy ifb tun vlan macvlan macvtap ipvlan ipvtap macsec ipoib virt_wifi wwan rmnet ppp",
    "vxlan geneve bareudp gtp gre gretap erspan ip6gre ip6gretap ip6erspan ipip sit ip6tnl",
    "vti vti6 xfrm wireguard amneziawg ovpn ovpn-dco",
    // These carry no IP.
    "can vcan vxcan nlmon vsockmon",
  ].flatMap((kinds) => kinds.split(" ")),
);

const MOST_NAMED = 3;

export function unknownNetworkGaps({ interfaces, routes }: NetworkFacts): Gap[] {
  const links = interfaces.flatMap(({ name, up, kind }) =>
    up && kind !== undefined && !KNOWN_KINDS.has(kind) ? `the link ${name} (of the kind ${kind})` : [],
  );
  const odd = routes.flatMap(({ destination, table, type, unknown }) => {
    const what = type === "unspec" || type === "nat" ? "its type" : unknown;
    return what === undefined ? [] : `the route to ${destination} in table ${table} (${what})`;
  });
  if (links.length + odd.length === 0) return [];
  const reason = `A packet may come in by what is not understood: ${listed([...links, ...odd], MOST_NAMED)}.`;
  return [{ source: "walk", hides: "refusals", reason }];
}
