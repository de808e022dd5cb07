// Random rule sets in all three dialects, as shell scripts that load them.
import fc from "fast-check";
import {
  IPTABLES_MATCHES,
  IPTABLES_TARGETS,
  NFT_MATCHES,
  NFT_OBJECTS,
  NFT_STATEMENTS,
  NFT_TARGETS,
  UNSETTLED,
  valuesOf,
} from "./vocabulary.ts";

const pick = (list, roll) => list[roll % list.length];
const roll = fc.noBias(fc.nat(5039));
const dice = fc.array(roll, { minLength: 5, maxLength: 5 });

const sometimes = (arbitrary, oneIn) =>
  fc.noBias(fc.oneof({ arbitrary: fc.constant(undefined), weight: oneIn - 1 }, { arbitrary, weight: 1 }));

const plainRule = {
  protocol: fc.constantFrom("tcp", "udp"),
  // A rule that names no protocol is kept to one only by its matches and statements.
  names: fc.noBias(fc.constantFrom("its protocol", "both protocols", "no protocol")),
  family: fc.constantFrom(4, 4, 6),
  matches: fc.uniqueArray(fc.record({ topic: fc.noBias(fc.constantFrom("port", ...Object.keys(NFT_MATCHES))), dice }), {
    maxLength: 3,
    selector: ({ topic }) => topic,
  }),
  statement: sometimes(dice, 3),
  unsettled: sometimes(dice, 40),
  target: dice,
};
// nft takes no inline chain inside another.
const rule = fc.record({ ...plainRule, inline: fc.array(fc.record(plainRule), { minLength: 1, maxLength: 3 }) });

const PLACES = [
  ["filter", "input"],
  ["filter", "input"],
  ["nat", "prerouting"],
  ["nat", "prerouting"],
  ["nat", "output"],
  ["nat", "postrouting"],
  ["filter", "forward"],
  ["filter", "output"],
  ["raw", "prerouting"],
  ["raw", "output"],
  ["mangle", "prerouting"],
  ["mangle", "postrouting"],
  ["mangle", "ingress"],
];
const PRIORITIES = { raw: -300, mangle: -150, nat: -100, filter: 0 };

const baseChain = fc.record({
  place: fc.noBias(fc.constantFrom(...PLACES)),
  dialect: fc.noBias(fc.constantFrom("nft", "nft", "iptables-nft", "iptables-legacy")),
  policy: fc.constantFrom("accept", "accept", "accept", "drop"),
  shift: fc.constantFrom(0, 0, -7, 7),
  layout: fc.constantFrom("inet", "inet", "by family", "dormant"),
  // The base chain, and two that it may jump to. One is long enough to be indexed.
  chains: fc.tuple(
    fc.array(rule, { minLength: 1, maxLength: 5 }),
    fc.array(rule, { maxLength: 30, size: "max" }),
    fc.array(rule, { maxLength: 3 }),
  ),
});

function fill(template, rolls, { family, negation, ...words }) {
  let used = 0;
  return template.replace(/^tcp: /, "").replace(/\{([^ {}]+)\}/g, (_, name) => {
    if (name in words) return words[name]();
    const value = rolls[++used % rolls.length] + used;
    return name === "!" ? pick(["", "", negation], value) : pick(valuesOf(name, family), value);
  });
}

/** The hooks at which the kernel takes a topic's matches, where that is not all of them. */
const HOOKS_OF = {
  input: ["ingress", "prerouting", "input", "forward"],
  output: ["forward", "output", "postrouting"],
  socket: ["prerouting", "input"],
  connection: ["prerouting", "input", "forward", "output", "postrouting"],
};

function targetKinds([table, hook]) {
  if (table === "nat") return [hook === "postrouting" ? "snat" : "dnat"];
  return hook === "ingress" ? [] : ["filter", ...({ raw: ["raw"], filter: ["reject"] }[table] ?? [])];
}

/** `tableFamily` is undefined for a table that sees both. */
function ruleText(one, tableFamily, base, nextChain) {
  const { protocol, matches, statement, unsettled, target, inline } = one;
  const hook = base.place[1];
  const isNft = base.dialect === "nft";
  const [knownMatches, knownTargets] = isNft ? [NFT_MATCHES, NFT_TARGETS] : [IPTABLES_MATCHES, IPTABLES_TARGETS];
  const words = {
    family: tableFamily ?? one.family,
    negation: isNft ? "!=" : "!",
    l4: () => protocol,
    chain: () => nextChain,
    inline: () => inline.map((inner) => `${ruleText(inner, tableFamily, base, nextChain)};`).join(" "),
  };
  const isAllowed = (text) =>
    !(text.startsWith("fib") && (hook === "postrouting" || hook === "ingress")) &&
    (protocol === "tcp" || !text.startsWith("tcp: ")) &&
    (nextChain || !text.includes("{chain}")) &&
    (inline || !text.includes("{inline}"));
  const choose = (texts, rolls) => (rolls ? fill(pick(texts.filter(isAllowed), rolls[0]), rolls, words) : "");
  const kinds = targetKinds(base.place);
  // A bare --dport belongs to -p, so it must come before any -m.
  const ordered = matches
    .filter(({ topic }) => HOOKS_OF[topic]?.includes(hook) ?? true)
    .sort((a, b) => Number(b.topic === "port") - Number(a.topic === "port"));
  const text = [
    ...ordered.map(({ topic, dice: rolls }) => choose(knownMatches[topic], rolls)),
    choose(UNSETTLED[isNft ? "nft" : "iptables"], unsettled),
    isNft ? choose(NFT_STATEMENTS, statement) : "",
    choose(
      [...kinds, "any", ...kinds].flatMap((kind) => knownTargets[kind]),
      target,
    ),
  ].join(" ");
  return `${protocolText(one, isNft, text)} ${text}`.replace(/ +/g, " ").trim();
}

function protocolText({ protocol, names }, isNft, rest) {
  if (!isNft) return names === "no protocol" && !/port|tcp|string|:800/.test(rest) ? "" : `-p ${protocol}`;
  const [own] = rest.split(/(?:jump|goto) \{/);
  if (names === "no protocol" && !/dnat |redirect|proto-dst/.test(own)) return "";
  const needsOne = names === "its protocol" || /tcp|udp|proto-dst/.test(own);
  return needsOne ? `meta l4proto ${protocol}` : "meta l4proto { tcp, udp }";
}

// Verdicts are about a connection's first packet, so every chain lets the replies pass.
const REPLY_PORTS = [8000, 8010];

function nftTables(base, number) {
  const {
    place: [table, hook],
    policy,
    shift,
    layout,
    chains,
  } = base;
  const isIngress = hook === "ingress";
  const families = isIngress
    ? [layout === "inet" ? "inet" : "netdev"]
    : layout === "by family"
      ? ["ip", "ip6"]
      : ["inet"];
  const priority = (table === "nat" && hook === "postrouting" ? 100 : PRIORITIES[table]) + shift;
  const head = `type ${table === "nat" ? "nat" : "filter"} hook ${hook} ${isIngress ? `device ${shift ? "eth0" : "lo"} ` : ""}priority ${priority}; policy ${policy};`;
  return families.map((family) => {
    const bodies = chains.map((rules, depth) =>
      rules.map((one) => ruleText(one, { ip: 4, ip6: 6 }[family], base, depth < 2 && `c${depth + 1}`)),
    );
    bodies[0].unshift(head, `th sport ${REPLY_PORTS.join("-")} accept`);
    const text = bodies
      .map((lines, depth) => `  chain c${depth} {\n${lines.map((line) => `    ${line}\n`).join("")}  }\n`)
      .join("");
    const flags = layout === "dormant" && shift > 0 ? " flags dormant;" : "";
    // Only inet tables have a family to ask about.
    const fitting = family === "inet" ? text : text.replace(/meta nfproto (!= )?ipv\d/g, "");
    return `nft -f - <<'END'\ntable ${family} t${number} {${flags}${/@| name /.test(text) ? NFT_OBJECTS : ""}\n${fitting}}\nEND`;
  });
}

function iptablesTables(base, number) {
  const {
    place: [table, hook],
    dialect,
    policy,
    chains,
  } = base;
  const names = [hook.toUpperCase(), `t${number}c1`, `t${number}c2`];
  return [4, 6].map((family) =>
    [
      `${dialect.replace("ip", family === 6 ? "ip6" : "ip")}-restore --noflush <<'END'`,
      `*${table}`,
      `:${names[0]} ${table === "nat" ? "ACCEPT" : policy.toUpperCase()} [0:0]`,
      ...names.slice(1).map((name) => `:${name} - [0:0]`),
      ...["tcp", "udp"].map((protocol) => `-I ${names[0]} -p ${protocol} --sport ${REPLY_PORTS.join(":")} -j ACCEPT`),
      ...chains.flatMap((rules, depth) =>
        rules.map((one) => `-A ${names[depth]} ${ruleText(one, family, base, names[depth + 1])}`),
      ),
      "COMMIT\nEND",
    ].join("\n"),
  );
}

export const ruleScripts = fc
  .record({
    bases: fc.array(baseChain, { minLength: 1, maxLength: 6, size: "max" }),
    routesLocalnet: fc.boolean(),
    peerForwards: fc.constantFrom(1, 1, 1, 0),
    // By chance alone, few chains would share a priority.
    tied: fc.noBias(fc.constantFrom(0, 0, 0, 0, 0, 0, 2, 3)),
  })
  .map(({ bases, tied, ...settings }) => ({
    bases: bases.map((base, index) => (index < tied ? { ...base, place: bases[0].place, shift: 0 } : base)),
    ...settings,
  }))
  .map(({ bases, routesLocalnet, peerForwards }) =>
    [
      `sysctl -qw net.ipv4.conf.all.route_localnet=${Number(routesLocalnet)} net.ipv4.conf.eth1.forwarding=${peerForwards}`,
      ...bases.flatMap((base, number) =>
        base.dialect === "nft" || base.place[1] === "ingress"
          ? nftTables({ ...base, dialect: "nft" }, number)
          : iptablesTables(base, number),
      ),
    ].join("\n"),
  );
