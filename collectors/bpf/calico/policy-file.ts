// Felix's account of a policy program: its instructions, with comments that say which rule each belongs to.
// The format is a debugging aid, so whatever is not recognised is kept as not known.
import { parseCidr } from "../../../lib/ip/cidr.ts";
import type { CalicoPolicy, PolicyMatch, PolicyTier } from "./facts.ts";

type Sections = Exclude<CalicoPolicy, { unread: string }>;
type Rule = PolicyTier["rules"][number];

interface Instruction {
  readonly labels?: readonly string[];
  readonly comments?: readonly string[];
  readonly annotation?: string;
}

const SIDES = { source: "source", dest: "destination", destPreNAT: "dialled" } as const;
const ACTIONS: ReadonlyMap<string | undefined, Rule["action"] | "log"> = new Map([
  ["allow", "allow"],
  ["deny", "deny"],
  ["pass", "pass"],
  ["next-tier", "pass"],
  ["log", "log"],
]);

/** Each comment says when its rule is skipped, so the match is the opposite. */
function matchOf(comment: string): PolicyMatch {
  const [, subject = "", test = ""] = /^If (\w+) (.*), skip to next rule$/.exec(comment) ?? [];
  const protocol = subject === "protocol" && /^([!=])= (\w+)$/.exec(test);
  if (protocol) return { kind: "protocol", name: protocol[2] as string, negated: protocol[1] === "=" };
  const unknown = { kind: "unknown", text: comment } as const;
  if (!Object.hasOwn(SIDES, subject)) return unknown;
  const side = SIDES[subject as keyof typeof SIDES];

  const networks = /^(not )?in \{(.+)\}$/.exec(test);
  const cidrs = networks?.[2]?.split(",");
  if (cidrs?.every(parseCidr)) return { kind: "networks", side, cidrs, negated: !networks?.[1] };
  const set = /^(matches|doesn't match) ipset \S+ \(0x([0-9a-f]{1,16})\)$/.exec(test);
  if (set) return { kind: "set", side, id: (set[2] as string).padStart(16, "0"), negated: set[1] === "matches" };
  const numbers = /^port is (not )?within any of \{((?:\d+(?:-\d+)?,?)*)\}$/.exec(test);
  const ports = numbers?.[2]?.match(/[\d-]+/g)?.map((range): [number, number] => {
    const [low, high = low] = range.split("-");
    return [Number(low), Number(high)];
  });
  if (!numbers || ports?.some(([low, high]) => low > high || high > 65535)) return unknown;
  return { kind: "ports", side, ports: ports ?? [], negated: !numbers[1] };
}

function addMatch({ matches }: Rule, comment: string): void {
  // Named ports follow the numbered ones, and the two are alternatives.
  const named = /^If \w+ port is (?:not )?within any of the named ports \{(.*)\}, skip to next rule$/.exec(comment);
  const last = matches.at(-1);
  if (!named || last?.kind !== "ports") matches.push(matchOf(comment));
  else if (named[1] !== "") last.orNamed = true;
}

function endOf(word: string | undefined, tier: PolicyTier, isAlwaysPassed: boolean): PolicyTier["end"] {
  if (word === "pass" || word === "deny") return word;
  if (isAlwaysPassed) return "pass";
  // Any other tier may have been given the default action Pass.
  return tier.name === "default" ? "deny" : "unknown";
}

/**
 * Felix writes no instruction for what is unreachable, or of the other family, and its comments pile up on the next
 * one. So a rule or a tier's end counts only if an instruction follows, and is in the section of that instruction.
 */
function sectionsOf(instructions: readonly Instruction[], isXdp: boolean): Sections {
  const sections: Sections = { preDnat: [], forward: [], ordinary: [], pod: [] };
  const placed = new Map<PolicyTier, keyof Sections>();
  let section: keyof Sections = "preDnat";
  let tier: PolicyTier | undefined;
  let rule: (Omit<Rule, "action"> & { action: Rule["action"] | "log" }) | undefined;
  let policy: string | undefined;
  let ordinal = 0;

  function place(one: PolicyTier): void {
    if (placed.has(one)) return;
    placed.set(one, section);
    sections[section].push(one);
  }

  function startRule(comment: string): typeof rule {
    const [, profile, word] = /^Start of rule (?:(\S+) )?action:"([\w-]*)"/.exec(comment) ?? [];
    const action = ACTIONS.get(word?.toLowerCase());
    if (action === undefined) throw new Error("a rule's action is not known");
    const title =
      policy === undefined ? `the profile ${profile ?? "of the endpoint"}` : `rule ${++ordinal} of ${policy}`;
    return { title, action, matches: [] };
  }

  for (const { labels = [], comments = [], annotation = "" } of instructions) {
    if (labels.includes("to_or_from_host")) section = "ordinary";
    if (labels.includes("allowed_by_host_policy")) section = "pod";
    for (const [index, comment] of comments.entries()) {
      if (comment.startsWith("Splitting program")) throw new Error("it is split into several programs");
      if (comment.startsWith("Start of tier ")) tier = { name: comment.slice(14), rules: [], end: "pass" };
      else if (comment.startsWith("End of tier ")) {
        if (tier === undefined) throw new Error("a tier ends that did not start");
        if (index === comments.length - 1) place(tier);
        tier.end = endOf(/: (\w+)$/.exec(comment)?.[1], tier, isXdp || placed.get(tier) === "preDnat");
        tier = policy = undefined;
      } else if (comment.startsWith("Start of rule ")) rule = startRule(comment);
      else if (comment.startsWith("End of rule")) rule = undefined;
      else if (comment.startsWith("Start of ")) [policy, ordinal] = [comment.slice(9).replace(/ \d+$/, ""), 0];
      else if (comment.startsWith("If ")) {
        if (rule === undefined) throw new Error("a condition belongs to no rule");
        addMatch(rule as Rule, comment);
      }
    }
    if (rule === undefined) {
      // Here what ends at this node parts from what is forwarded.
      if (section === "preDnat" && annotation.includes("state->flags")) section = "forward";
    } else if (rule.action !== "log") {
      const last = sections[section].at(-1);
      const holder =
        tier ?? (last !== undefined && last.name === undefined ? last : { rules: [], end: "deny" as const });
      place(holder);
      if (holder.rules.at(-1) !== rule) holder.rules.push(rule as Rule);
    }
  }
  return sections;
}

/** Throws, with a clause that says what is wrong with the file. */
export function parsePolicyFile(text: string, isXdp: boolean): Sections {
  const { error, policyInfo } = JSON.parse(text) as { error?: string; policyInfo?: Instruction[] };
  if (error) throw new Error("it says that the program failed to load");
  const has = (label: string): boolean => policyInfo?.some(({ labels }) => labels?.includes(label)) === true;
  if (!Array.isArray(policyInfo) || !has("policy") || !has("exit")) throw new Error("it does not hold a whole program");
  const sections = sectionsOf(policyInfo, isXdp);
  // Felix numbers its rules in labels. If no comment tells of one, they are worded in a way that is not known.
  if (has("rule_0_part_0") && Object.values(sections).every((tiers) => tiers.length === 0))
    throw new Error("its rules are not described");
  return sections;
}
