// Runs packets through one base chain, and the chains that it jumps to.

import { sameHostIn } from "../../lib/ruleset/build.ts";
import type { ChainFinder } from "../../lib/ruleset/calls.ts";
import type { Action, Chain, Decision, Destination, FilterRule } from "../../lib/ruleset/model.ts";
import { type ChainIndex, isShort } from "./chain-index.ts";
import { glanceAtAll, splitByAll } from "./conditions.ts";
import { enumerate, evaluate, lookUp } from "./evaluate.ts";
import {
  assigned,
  type Cause,
  changed,
  doubted,
  EVERY_VARIABLE,
  type Flow,
  type HookContext,
  type RulePath,
  type State,
  type Unknown,
} from "./flow.ts";
import { merged } from "./merge.ts";
import { redirectAddress, type Translator, translateDestination, translateSource } from "./translate.ts";

/** What is shared by all the chains that one protocol's packets pass. */
export interface Walk {
  readonly index: ChainIndex;
  readonly findChain: ChainFinder;
  readonly keepsTrace: boolean;
  /** Whether any rule reads this variable. */
  reads(variable: string): boolean;
  /** Chains to treat as if they were empty. */
  readonly skips?: ((chain: Chain) => boolean) | undefined;
}

export interface ChainResult {
  readonly accepted: Flow[];
  /** A NAT statement decided, so no later NAT chain sees them. */
  readonly translated: Flow[];
  readonly dropped: { readonly flow: Flow; readonly by: RulePath }[];
  /** They may have been sent anywhere. */
  readonly diverted: { readonly flow: Flow; readonly by: RulePath }[];
}

interface Run extends ChainResult {
  readonly walk: Walk;
  readonly place: HookContext;
  /** What the chain translates, if it is a NAT chain. */
  readonly translates: "source" | "destination" | undefined;
  /** Counts changes and decisions. If a rule or chain adds none, the parts that it split are replaced by the whole. */
  effects: number;
  depth: number;
}

/** Where packets go from a rule: on to the next, or back to the calling chain. */
interface Exits {
  readonly onward: Flow[];
  readonly returned: Flow[];
}

/** The kernel refuses loops, but a damaged snapshot may have one. */
const DEEPEST_JUMP = 64;

export function noted(flow: Flow, cause: Cause, { keepsTrace }: Walk): Flow {
  return keepsTrace ? changed(flow, { trace: { cause, earlier: flow.state.trace } }) : flow;
}

/**
 * Gives the packets every possible verdict, marked as uncertain. Returns them for the case that there was no verdict.
 */
function leaveUndecided(flow: Flow, why: string, diverts: boolean, path: RulePath, run: Run): Flow {
  const either = noted(doubted(flow, why), path, run.walk);
  run.effects++;
  run.accepted.push(either);
  run.dropped.push({ flow: either, by: path });
  if (diverts) run.diverted.push({ flow: either, by: path });
  return either;
}

function translate(action: Action, flow: Flow, path: RulePath, run: Run, onward: Flow[]): void {
  const { place } = run;
  const translator: Translator = {
    place,
    done(part) {
      run.effects++;
      run.translated.push(noted(part, path, run.walk));
    },
    skipped: (part) => onward.push(part),
    lost: (part, why) => onward.push(leaveUndecided(part, why, true, path, run)),
  };
  if (action.kind === "dnat") translateDestination(flow, action.to, path, translator);
  else if (action.kind === "snat") translateSource(flow, action.address, translator);
  else if (action.kind === "netmap") {
    if (place.hook === "prerouting" || place.hook === "output")
      translateDestination(flow, { address: sameHostIn(action.network, "destination") }, path, translator);
    else translateSource(flow, { kind: "oneOf", values: [action.network] }, translator);
  } else if (action.kind === "redirect") {
    const address = redirectAddress(place);
    if (address === undefined) act({ kind: "drop" }, flow, path, run, { onward, returned: [] }, onward);
    else translateDestination(flow, { address, port: action.port }, path, translator);
  }
}

function followMap(
  action: Extract<Action, { lookup: unknown }>,
  flow: Flow,
  path: RulePath,
  run: Run,
  exits: Exits,
  sameRule: Flow[],
): void {
  lookUp<Decision | Destination>(action.lookup, flow, run.place, (part, element) => {
    if (element === undefined) exits.onward.push(part);
    else {
      const found: RulePath = {
        chain: path.chain,
        rule: path.rule,
        map: action.lookup.name,
        element,
        caller: path.caller,
      };
      act(
        "kind" in element.value ? element.value : { kind: "dnat", to: element.value },
        part,
        found,
        run,
        exits,
        sameRule,
      );
    }
  });
}

function setMark(
  { field, value }: Extract<Action, { kind: "set" }>,
  flow: Flow,
  path: RulePath,
  run: Run,
  exits: Exits,
  sameRule: Flow[],
): void {
  const store = (part: Flow, mark: State["mark"]): void => {
    const changesNothing =
      part.state[field] === mark || (field === "connectionMark" && part.state.tracking !== "tracked");
    if (!changesNothing) run.effects++;
    sameRule.push(
      changesNothing
        ? part
        : noted(changed(part, field === "mark" ? { mark } : { connectionMark: mark }), path, run.walk),
    );
  };
  evaluate(
    value,
    flow,
    run.place,
    (part, result) => enumerate(part, result, run.place, store),
    (part) => exits.onward.push(part),
  );
}

function assign(
  action: Extract<Action, { kind: "assign" }>,
  flow: Flow,
  path: RulePath,
  run: Run,
  sameRule: Flow[],
): void {
  const store = (part: Flow, value: bigint | Unknown): void => {
    run.effects++;
    const stored = assigned(part, action.name, value, action.lasts);
    // A later clause notes the rule itself.
    sameRule.push(path.rule?.clauses.at(-1)?.action === action ? noted(stored, path, run.walk) : stored);
  };
  evaluate(
    action.value,
    flow,
    run.place,
    (part, value) => enumerate(part, value, run.place, store),
    (part) => sameRule.push(part),
  );
}

/** The states in which a statement that is not understood may leave the packets. */
function afterUnknown({ what, isUnread }: Extract<Action, { kind: "unknown" }>, flow: Flow): Flow[] {
  const value = { unknown: what };
  const { tracking } = flow.state;
  const marked = changed(flow, { mark: value, ...(tracking === "tracked" && { connectionMark: value }) });
  if (!isUnread) return [marked];
  const stored = changed(marked, { variables: new Map([[EVERY_VARIABLE, { value, lasts: false }]]) });
  return tracking === "not yet" ? [stored, changed(stored, { tracking: "untracked" })] : [stored];
}

/** Packets that go on to the rule's next clause are added to `sameRule`. */
function act(action: Action, flow: Flow, path: RulePath, run: Run, exits: Exits, sameRule: Flow[]): void {
  const { walk } = run;
  switch (action.kind) {
    case "accept":
      run.effects++;
      run.accepted.push(noted(flow, path, walk));
      return;
    case "drop":
      run.effects++;
      run.dropped.push({ flow: noted(flow, path, walk), by: path });
      return;
    case "return":
      exits.returned.push(flow);
      return;
    case "continue":
      sameRule.push(flow);
      return;
    case "jump":
    case "goto": {
      const target = walk.findChain(path.chain, action.chain);
      if (target === undefined || run.depth > DEEPEST_JUMP)
        exits.onward.push(leaveUndecided(flow, `the jump to ${action.chain}`, true, path, run));
      else
        for (const part of runChain(target, flow, path, run))
          (action.kind === "jump" ? exits.onward : exits.returned).push(part);
      return;
    }
    case "verdictMap":
    case "dnatMap":
      followMap(action, flow, path, run, exits, sameRule);
      return;
    case "set":
      setMark(action, flow, path, run, exits, sameRule);
      return;
    case "notrack":
      if (flow.state.tracking === "not yet") run.effects++;
      sameRule.push(
        flow.state.tracking === "not yet" ? noted(changed(flow, { tracking: "untracked" }), path, walk) : flow,
      );
      return;
    case "assign":
      if (walk.reads(action.name)) assign(action, flow, path, run, sameRule);
      else sameRule.push(flow);
      return;
    case "unknown":
      for (const part of afterUnknown(action, flow)) {
        const either = leaveUndecided(part, action.what, action.diverts || run.translates === "destination", path, run);
        if (run.translates === "source") translate({ kind: "snat" }, either, path, run, exits.onward);
        for (const next of new Set([sameRule, exits.onward, exits.returned])) next.push(either);
      }
      return;
    default:
      translate(action, flow, path, run, exits.onward);
  }
}

function runClauses(rule: FilterRule, flow: Flow, path: RulePath, run: Run, exits: Exits): void {
  let flows = [flow];
  for (const { conditions, action } of rule.clauses) {
    const met: Flow[] = [];
    for (const part of flows) splitByAll(conditions, part, run.place, met, exits.onward);
    flows = [];
    for (const part of met) act(action, part, path, run, exits, flows);
    run.place.budget.chain = path.chain;
  }
  for (const part of flows) exits.onward.push(part);
}

function runRule(
  rule: FilterRule,
  flow: Flow,
  chain: Chain,
  caller: RulePath | undefined,
  run: Run,
  exits: Exits,
): void {
  const { onward, returned } = exits;
  run.place.budget.hold(
    onward.length + returned.length + run.accepted.length + run.translated.length + run.dropped.length,
  );
  const first = rule.clauses[0];
  const holds = first !== undefined && glanceAtAll(first.conditions, flow, run.place);
  if (first === undefined || holds === false) {
    onward.push(flow);
    return;
  }
  const effects = run.effects;
  const onwardBefore = onward.length;
  const returnedBefore = returned.length;
  const path: RulePath = { chain, rule, map: undefined, element: undefined, caller };
  if (holds && rule.clauses.length === 1) act(first.action, flow, path, run, exits, onward);
  else runClauses(rule, flow, path, run, exits);
  if (run.effects !== effects || returned.length !== returnedBefore) return;
  while (onward.length > onwardBefore) onward.pop();
  onward.push(flow);
}

function runRules(
  rules: readonly FilterRule[],
  flow: Flow,
  chain: Chain,
  caller: RulePath | undefined,
  run: Run,
  returned: Flow[],
): void {
  // One array is reused for every flow, since this is the hottest loop and most rules split nothing.
  const exits: Exits = { onward: [flow], returned };
  const { onward } = exits;
  const { budget } = run.place;
  for (let index = 0; index < rules.length && onward.length > 0; index++) {
    const rule = rules[index] as FilterRule;
    const count = onward.length;
    budget.chain = chain;
    budget.spend(count);
    if (count === 1) runRule(rule, onward.pop() as Flow, chain, caller, run, exits);
    else for (const part of onward.splice(0)) runRule(rule, part, chain, caller, run, exits);
    if (onward.length <= count) continue;
    budget.chain = chain;
    budget.multiply(onward.length - count);
    for (const part of merged(onward.splice(0))) onward.push(part);
  }
  for (const part of onward) returned.push(part);
}

/** The packets that come back undecided. */
function runChain(chain: Chain, flow: Flow, caller: RulePath | undefined, run: Run): readonly Flow[] {
  if (chain.rules.length === 0 || run.walk.skips?.(chain)) return [flow];
  const effects = run.effects;
  const returned: Flow[] = [];
  run.depth++;
  if (isShort(chain)) runRules(chain.rules, flow, chain, caller, run, returned);
  else
    run.walk.index.candidates(chain, flow, run.place, (part, rules) =>
      runRules(rules, part, chain, caller, run, returned),
    );
  run.depth--;
  return run.effects === effects ? [flow] : merged(returned);
}

export function runBaseChain(chain: Chain, flow: Flow, place: HookContext, walk: Walk): ChainResult {
  const side = place.hook === "prerouting" || place.hook === "output" ? "destination" : "source";
  const run: Run = {
    walk,
    place,
    translates: chain.hook?.translates ? side : undefined,
    effects: 0,
    depth: 0,
    accepted: [],
    translated: [],
    dropped: [],
    diverted: [],
  };
  for (const part of runChain(chain, flow, undefined, run)) {
    const policy: RulePath = { chain, rule: undefined, map: undefined, element: undefined, caller: undefined };
    if (chain.hook?.policy === "drop") run.dropped.push({ flow: noted(part, policy, walk), by: policy });
    else run.accepted.push(part);
  }
  return run;
}
