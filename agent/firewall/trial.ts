// The same table, which drops nothing. It labels a connection where it would have dropped it, and notes it once it is
// answered, so that a scanner's knocks on closed ports take no room.

import { NOTED_PORTS, NOTED_SOURCES } from "../../collectors/netfilter/generated-table.ts";
import { FAMILIES } from "../../lib/ip/address.ts";
import { PROTOCOLS } from "../../lib/ip/protocol.ts";
import {
  ACCEPT,
  assigned,
  COUNTER,
  concatenated,
  connection,
  DROP,
  goto,
  match,
  meta,
  type Piece,
  stored,
  type WrittenRule,
  type WrittenSet,
  type WrittenTable,
  word,
} from "../what-if/nft.ts";

/** The last of conntrack's 128 labels. A mark would clash with those of network plugins and VPNs. */
const LABEL = word(127);
/** Ports have a set of their own, so that a crowd on one port hides no other. */
const MOST_PORTS = 1024;
const MOST_SOURCES = 1024;
const LABELLING = "would_drop";

function notingRules(protocol: string): WrittenRule[] {
  // A closed port's reset is a reply too, but only a whole handshake makes a connection assured.
  const isAnswered = [
    match(connection("direction"), "==", word("reply")),
    match(connection("label"), "in", LABEL),
    match(meta("l4proto"), "==", word(protocol)),
    ...(protocol === "udp" ? [] : [match(connection("status"), "in", word("assured"))]),
  ];
  const port = [meta("l4proto"), connection("proto-dst", "original")];
  const noting = (set: string, key: readonly Piece[], ...conditions: Piece[]): WrittenRule => ({
    statements: [...isAnswered, ...conditions, stored("add", set, concatenated(key))],
  });
  return [
    noting(NOTED_PORTS, port),
    ...FAMILIES.map((family) =>
      noting(
        NOTED_SOURCES[family],
        [connection(`${family === 4 ? "ip" : "ip6"} saddr`, "original"), ...port],
        match(meta("nfproto"), "==", word(`ipv${family}`)),
      ),
    ),
  ];
}

export function asTrial(table: WrittenTable): WrittenTable {
  const port = ["inet_proto", "inet_service"];
  const notes: WrittenSet[] = [
    { name: NOTED_PORTS, types: port, filled: { size: MOST_PORTS } },
    ...FAMILIES.map((family) => ({
      name: NOTED_SOURCES[family],
      types: [`ipv${family}_addr`, ...port],
      filled: { size: MOST_SOURCES },
    })),
  ].map((set) => ({ ...set, hasRanges: false, elements: [] }));
  const sparing = (rule: WrittenRule): WrittenRule => ({
    ...rule,
    statements: rule.statements.map((statement) => (statement === DROP ? goto(LABELLING) : statement)),
  });
  return {
    ...table,
    sets: [...(table.sets ?? []), ...notes],
    chains: [
      ...table.chains.map((chain) => ({ ...chain, rules: chain.rules.map(sparing) })),
      {
        name: LABELLING,
        rules: [{ statements: [assigned(connection("label"), LABEL)] }, { statements: [COUNTER, ACCEPT] }],
      },
      { name: "answers", hook: { name: "postrouting", priority: 0 }, rules: PROTOCOLS.flatMap(notingRules) },
    ],
  };
}
