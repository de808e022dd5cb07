// Writes drops as commands for the node's own firewall tool, with the commands that take them away again.

import { crc32 } from "node:zlib";
import type { Facts } from "../../../collectors/facts.ts";
import { type Family, formatAddress } from "../../../lib/ip/address.ts";
import { addressSet, toCidrs } from "../../../lib/ip/cidr.ts";
import { type Range, rangesOf } from "../../../lib/ip/ranges.ts";
import type { Firewall } from "../../exposure/types.ts";
import type { PortRange } from "../../policy/policy.ts";
import type { RuleInput } from "../rule.ts";
import { DROP_POINTS, type Drop } from "./drops.ts";
import { meetsUfwRules } from "./ufw-trial.ts";

export interface Script {
  readonly lines: readonly string[];
  readonly undo: readonly string[];
  /** How to undo it, and how to keep it across a reboot. */
  readonly note: string;
}

/** multiport takes 15 ports, and counts a range as two. */
const RANGES_PER_RULE = 7;
const IPTABLES_CHAINS = { input: "-I INPUT", before_nat: "-t mangle -I PREROUTING", raw: "-t raw -I PREROUTING" };

export function scriptFor(drops: readonly Drop[], input: RuleInput): Script {
  const hosts = hostScript(
    drops.filter(({ uplink }) => uplink === undefined),
    input,
  );
  const atUplinks = drops.filter(({ uplink }) => uplink !== undefined);
  if (atUplinks.length === 0) return hosts;
  const { lines, undo, note } = uplinkScript(atUplinks);
  return { lines: [...hosts.lines, ...lines], undo: [...hosts.undo, ...undo], note: `${hosts.note} ${note}` };
}

function hostScript(drops: readonly Drop[], { firewall, facts, reachability }: RuleInput): Script {
  const isUfwsOwn = drops.every(({ point, to }) => point === "input" && to?.protocol !== "sctp");
  if (firewall === "ufw" && isUfwsOwn && meetsUfwRules(drops, reachability)) return ufwScript(drops, facts);
  const usesIptables = firewall === "ufw" || firewall === "iptables" || firewall === "iptables-legacy";
  return usesIptables ? iptablesScript(drops, firewall) : nftScript(drops, firewall);
}

function spans(ports: readonly PortRange[], separator: string): string[] {
  const joined = rangesOf(ports.map(([low, high]) => [BigInt(low), BigInt(high)]));
  return joined.map(([low, high]) => (low === high ? `${low}` : `${low}${separator}${high}`));
}

/** ufw skips a new rule if one of its own differs only in the action. Naming the port twice makes it differ more. */
function ufwScript(drops: readonly Drop[], { netfilter }: Facts): Script {
  const hasRule = (protocol: string, span: string): boolean =>
    netfilter?.iptables.some(({ text }) =>
      text.includes(`-user-input -p ${protocol} -m ${protocol} --dport ${span} `),
    ) === true;
  const targets = drops.flatMap(({ to }) =>
    to
      ? spans(to.ports, ":").map((span) => `${hasRule(to.protocol, span) ? `${span},${span}` : span}/${to.protocol}`)
      : [],
  );
  const rules = [...new Set(targets)];
  return {
    lines: rules.map((rule) => `ufw prepend deny ${rule}`),
    undo: rules.map((rule) => `ufw delete deny ${rule}`),
    note: "ufw keeps this across a reboot. To undo it, run it with delete in place of prepend.",
  };
}

function iptablesScript(drops: readonly Drop[], firewall: Firewall): Script {
  const lines = drops.flatMap((drop) => iptablesLines(drop, firewall === "iptables-legacy" ? "-legacy" : ""));
  const place =
    firewall === "ufw"
      ? "under start) in /etc/ufw/after.init, and make that file executable"
      : "to the rules that the node loads at boot";
  return {
    lines,
    undo: lines.map((line) => line.replace(" -I ", " -D ")),
    note: `To keep this across a reboot, add it ${place}. To undo it, run it with -D in place of -I.`,
  };
}

function iptablesLines(drop: Drop, backend: string): string[] {
  const { point, to, family, arrival, destinations, sparedDestinations, sparedSources = [] } = drop;
  const lead = [
    `ip${family === 6 ? "6" : ""}tables${backend} ${IPTABLES_CHAINS[point]} ${arrival === undefined ? "! -i lo" : `-i ${arrival}`}`,
    ...(destinations ? [`-d ${destinations.join()}`] : []),
    ...(sparedDestinations ? ["-m addrtype --dst-type LOCAL", ...outside("dst", family, sparedDestinations)] : []),
    ...outside("src", family, sparedSources),
  ].join(" ");
  if (to === undefined) return [`${lead} -j DROP`];
  const ports = spans(to.ports, ":");
  return Array.from({ length: Math.ceil(ports.length / RANGES_PER_RULE) }, (_, index) => {
    const some = ports.slice(index * RANGES_PER_RULE, (index + 1) * RANGES_PER_RULE);
    const match = some.length === 1 ? `--dport ${some[0]}` : `-m multiport --dports ${some.join()}`;
    return `${lead} -p ${to.protocol} ${match} -m conntrack --ctstate NEW,UNTRACKED -j DROP`;
  });
}

/** iptables cannot negate a list, but it can repeat a match. */
function outside(side: "src" | "dst", family: Family, networks: readonly string[]): string[] {
  return addressSet(networks)[family].map((range) => `-m iprange ! --${side}-range ${firstToLast(family, range)}`);
}

function firstToLast(family: Family, range: Range): string {
  return range.map((value) => formatAddress({ family, value })).join("-");
}

/** A network less one address is two ranges, and up to 128 prefixes. */
function prefixesOrRanges(family: Family, networks: readonly string[]): string[] {
  return addressSet(networks)[family].flatMap((range) => {
    const prefixes = toCidrs(family, [range]);
    return prefixes.length <= 2 ? prefixes : [firstToLast(family, range)];
  });
}

/** A drop is final in nftables, whatever other tables accept. Each step has its own table, so an undo takes no more. */
function nftScript(drops: readonly Drop[], firewall: Firewall): Script {
  const rules = [...new Set(drops.map((drop) => `${drop.point} ${nftMatches(drop)} drop`))];
  const table = `inet ${tableName(rules)}`;
  const chain = (point: Drop["point"], rule = ""): string =>
    `${point} { type filter hook ${DROP_POINTS[point].hook} priority ${DROP_POINTS[point].priority}; ${rule}}`;
  const [only] = rules.length === 1 ? drops : [];
  // A first audit often has a dozen of these, so a single rule takes a single line.
  const lines = only
    ? [`nft 'table ${table} { chain ${chain(only.point, `${nftMatches(only)} drop; `)}; }'`]
    : [
        `nft add table ${table}`,
        ...[...new Set(drops.map(({ point }) => point))].map((point) => `nft 'add chain ${table} ${chain(point)}'`),
        ...rules.map((rule) => `nft 'add rule ${table} ${rule}'`),
      ];
  const listing = `the output of \`nft list table ${table}\``;
  const keep =
    firewall === "firewalld"
      ? `firewalld leaves this table alone. To keep it across a reboot, save ${listing} to a file, and load that with nft -f from a unit of its own.`
      : `To keep this across a reboot, add ${listing} to nftables.conf.`;
  const undo = `nft delete table ${table}`;
  return {
    lines,
    undo: [undo],
    note: `${keep} To undo it, run \`${undo}\`.`,
  };
}

function tableName(rules: readonly string[]): string {
  // A checksum will do, and node:crypto would add 5 ms to the start of every audit.
  return `portscope_${crc32(rules.join()).toString(16).padStart(8, "0")}`;
}

/** Only nftables has a hook on a switch's port, whatever tool the node's other rules are written with. */
function uplinkScript(drops: readonly Drop[]): Script {
  const uplinks = [...new Set(drops.map(({ uplink }) => uplink))];
  const rules = [...new Set(drops.map((drop) => `uplink${uplinks.indexOf(drop.uplink)} ${nftMatches(drop)} drop`))];
  const table = `netdev ${tableName(rules)}`;
  const chains = uplinks.map(
    (device, index) =>
      `nft 'add chain ${table} uplink${index} { type filter hook ingress device "${device}" priority 0; }'`,
  );
  const undo = `nft delete table ${table}`;
  return {
    lines: [`nft add table ${table}`, ...chains, ...rules.map((rule) => `nft 'add rule ${table} ${rule}'`)],
    undo: [undo],
    note: `The netdev table is for the uplink, where Open vSwitch takes packets before every other hook. Load it at boot too, once that device exists, and undo it with \`${undo}\`.`,
  };
}

function nftMatches(drop: Drop): string {
  const { to, family, arrival, destinations, sparedDestinations, sparedSources, uplink } = drop;
  const isTracked = uplink === undefined;
  const ip = family === 6 ? "ip6" : "ip";
  const setOf = (items: readonly string[]): string => (items.length === 1 ? `${items[0]}` : `{ ${items.join(", ")} }`);
  const namesFamily = Boolean(destinations?.length || sparedDestinations?.length || sparedSources?.length);
  return [
    isTracked && (arrival === undefined ? "iif != lo" : `iifname "${arrival}"`),
    !namesFamily &&
      (sparedDestinations || sparedSources) &&
      (isTracked ? `meta nfproto ipv${family}` : `meta protocol ${ip}`),
    destinations && `${ip} daddr ${setOf(destinations)}`,
    isTracked && sparedDestinations && "fib daddr type local",
    sparedDestinations?.length && `${ip} daddr != ${setOf(prefixesOrRanges(family, sparedDestinations))}`,
    sparedSources?.length && `${ip} saddr != ${setOf(prefixesOrRanges(family, sparedSources))}`,
    to && `${to.protocol} dport ${setOf(spans(to.ports, "-"))}`,
    // The ingress hook comes before conntrack, so only TCP's flags can tell a new connection there.
    isTracked ? to && "ct state new,untracked" : to?.protocol === "tcp" && "tcp flags & (syn | ack) == syn",
  ]
    .filter(Boolean)
    .join(" ");
}
