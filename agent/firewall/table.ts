// The table: which packets it judges, what it leaves alone, and what the policy lets in.
import { FAMILIES, type Family } from "../../lib/ip/address.ts";
import { PROTOCOLS } from "../../lib/ip/protocol.ts";
import { type Range, type Ranges, rangesOf, span, subtract } from "../../lib/ip/ranges.ts";
import { LOOPBACK } from "../../lib/ip/well-known.ts";
import { GENERATED_TABLE } from "../exposure/named-ports.ts";
import type { RuleInput } from "../rules/rule.ts";
import { udpPortsNamedBy } from "../rules/support/udp-roles.ts";
import {
  ACCEPT,
  addressField,
  addressRange,
  addressType,
  arrivesOn,
  concatenated,
  DROP,
  goto,
  header,
  inState,
  match,
  meta,
  oneOf,
  opensConnection,
  type Piece,
  portRange,
  type WrittenRule,
  type WrittenSet,
  type WrittenTable,
  word,
} from "../what-if/nft.ts";
import { admissionRules } from "./admission-rules.ts";
import { admissionsOf, numbersOf } from "./admissions.ts";
import { backendAdmissions } from "./backends.ts";
import { containerArrivals } from "./containers.ts";
import type { PermitFinder } from "./permits.ts";
import { foreignForwards, localClusterServices, type Served } from "./served.ts";

export const TABLE = { family: "inet", name: GENERATED_TABLE } as const;
export const TABLE_NAME = `${TABLE.family} ${TABLE.name}`;

/** After conntrack (-200), so that replies are known, and before DNAT (-100), so that a NodePort still has its number. */
const PRIORITY = -190;
const JUDGE = "to_this_node";

export const DHCP_PORTS: Readonly<Record<Family, { readonly server: number; readonly client: number }>> = {
  4: { server: 67, client: 68 },
  6: { server: 547, client: 546 },
};

/** The comments of the rules that let in more than the policy allows. The proof tells them apart by these. */
export const COMMENTS = { untracked: "may be a reply: it is not tracked" } as const;

function rule(comment: string, ...statements: Piece[]): WrittenRule {
  return { statements, comment };
}

const REPLIES = rule("replies", inState("established", "related"), ACCEPT);

/** A set for each family that has members, and a rule that gives them `verdict`. */
function bySet(
  name: string,
  served: readonly Served[],
  comment: string,
  verdict: Piece,
): [WrittenSet[], WrittenRule[]] {
  const parts = FAMILIES.flatMap((family) => {
    const members = served.filter((member) => member.family === family);
    if (members.length === 0) return [];
    const set: WrittenSet = {
      name: `${name}_ipv${family}`,
      types: [`ipv${family}_addr`, "inet_proto", "inet_service"],
      hasRanges: members.some(({ addresses, ports }) => addresses[0] < addresses[1] || ports[0] < ports[1]),
      elements: members.map(({ addresses, protocol, ports }) =>
        concatenated([addressRange(family, addresses), word(protocol), portRange(ports)]),
      ),
    };
    const key = concatenated([addressField(family, "daddr"), meta("l4proto"), header("th", "dport")]);
    return [{ set, rule: rule(comment, match(key, "==", word(`@${set.name}`)), verdict) }];
  });
  return [parts.map(({ set }) => set), parts.map((part) => part.rule)];
}

function dhcpRules(family: Family): WrittenRule[] {
  const { server, client } = DHCP_PORTS[family];
  const between = (sources: readonly number[], port: number): WrittenRule =>
    rule(
      "DHCP",
      match(header("udp", "dport"), "==", word(port)),
      match(header("udp", "sport"), "==", oneOf(sources.toSorted().map(word))),
      match(meta("nfproto"), "==", word(`ipv${family}`)),
      ACCEPT,
    );
  return [between([server], client), between([client, server], server)];
}

/** The kernel's range of local ports, less those of the UDP servers in it, running or not. */
function clientPortsOf({ facts, policy, ports }: RuleInput): Ranges {
  const [low, high] = facts.sockets?.ephemeralPorts ?? [0, 0];
  const servers = ports.filter(
    ({ protocol, kind, ephemeral }) => protocol === "udp" && kind === "socket" && !ephemeral,
  );
  return subtract(
    span(BigInt(low), BigInt(high)),
    rangesOf([...servers.flatMap(numbersOf), ...udpPortsNamedBy(policy, facts)]),
  );
}

function leftAlone(input: RuleInput): WrittenRule[] {
  const { reachability } = input;
  const clientPorts = clientPortsOf(input).map(portRange);
  return [
    rule("the node itself", arrivesOn("lo"), ACCEPT),
    rule("ICMP and other protocols", match(meta("l4proto"), "!=", oneOf(PROTOCOLS.map(word))), ACCEPT),
    // Conntrack may be off until this table turns it on, and then takes every open connection for a new one.
    rule("opens no connection", opensConnection("!="), ACCEPT),
    rule("opens no connection", inState("untracked"), match(header("sctp", "vtag"), "!=", word(0)), ACCEPT),
    ...containerArrivals(reachability.topology.network.interfaces).map((matches) =>
      rule("the node's own containers", ...matches, ACCEPT),
    ),
    rule(
      "loopback, from a neighbour",
      match(addressField(4, "daddr"), "==", addressRange(4, LOOPBACK[4][0] as Range)),
      DROP,
    ),
    ...(clientPorts.length === 0
      ? []
      : [
          rule(
            COMMENTS.untracked,
            inState("untracked"),
            match(header("udp", "dport"), "==", oneOf(clientPorts)),
            ACCEPT,
          ),
        ]),
    ...FAMILIES.flatMap(dhcpRules),
  ];
}

export function tableOf(input: RuleInput, permitsOf: PermitFinder): WrittenTable {
  const forwards = foreignForwards(input.reachability);
  const admitted = admissionRules([
    ...admissionsOf(input, permitsOf, forwards),
    ...(input.proxy.isPlaneRead ? backendAdmissions(input, permitsOf) : []),
  ]);
  const [forwardSets, judgeForwards] = bySet("forwarded", forwards, "addresses that the node forwards", goto(JUDGE));
  const [clusterSets, passClusterIps] = bySet("cluster", localClusterServices(input), "ClusterIPs", ACCEPT);
  const isShared = match(addressType("daddr"), "==", oneOf(["broadcast", "anycast", "multicast"].map(word)));
  return {
    ...TABLE,
    sets: [...admitted.sets, ...forwardSets, ...clusterSets],
    chains: [
      {
        name: "prerouting",
        hook: { name: "prerouting", priority: PRIORITY },
        rules: [
          REPLIES,
          ...passClusterIps,
          rule("every address that the node has", match(addressType("daddr"), "==", word("local")), goto(JUDGE)),
          ...judgeForwards,
        ],
      },
      // Before routing, a broadcast or multicast packet may as well be one that only passes through.
      {
        name: "input",
        hook: { name: "input", priority: PRIORITY },
        rules: [
          REPLIES,
          rule("the node's own multicast", isShared, match(addressType("saddr"), "==", word("local")), ACCEPT),
          rule("addresses that the node shares", isShared, goto(JUDGE)),
        ],
      },
      { name: JUDGE, rules: [...leftAlone(input), ...admitted.rules, rule("not in the policy", DROP)] },
    ],
  };
}
