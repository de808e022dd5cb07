// What the rules ask of whatever serves Services on a node. What a proxy leaves out does not apply to it.

import type { Facts } from "../../../collectors/facts.ts";
import type { Family } from "../../../lib/ip/address.ts";
import { listed } from "../../../lib/text.ts";
import type { ObservedScope } from "../../exposure/types.ts";
import type { Scope } from "../../policy/scope.ts";
import type { PortKind, Reach } from "../../report/model.ts";
import type { Drop } from "../fixes/drops.ts";
import { byHand, type Fix, type FixStep } from "../fixes/steps.ts";
import type { JudgedPort, Problem, RuleInput } from "../rule.ts";

/** Where a proxy would take NodePorts if it started now. */
export interface IntendedScope {
  readonly wildcardFamilies: readonly Family[];
  takes(address: string): boolean;
}

export interface Drift extends Pick<Problem, "message" | "addresses"> {
  /** Whether following the settings would close this way in. */
  wouldClose(reach: Reach): boolean;
  /** Left out where the scope has to be written anew. */
  readonly restart: FixStep | undefined;
}

export interface ServiceProxy {
  /** `kube-proxy`, or its name in `DATA_PLANES`. */
  readonly name: string;
  /** Which of its forwards a firewall rule can close. With `some`, a trial of the rule tells. */
  readonly firewallCloses: "all" | "some" | "none";
  /** Where NodePorts answer, besides `always`. One with no such setting takes kube-proxy's as what was meant. */
  readonly setting: {
    readonly from: string;
    readonly title: string;
    readonly always: Scope;
    read(facts: Facts): readonly string[] | undefined;
  };
  /** Most choose only addresses, and serve those on every interface. */
  readonly choosesInterfaces?: true;
  /** It serves no NodePort on loopback. What answers there is the socket with which it holds the number. */
  readonly skipsLoopback?: true;
  readonly ignoresSourceRanges?: true;
  /** For a family whose scope the kernel does not show: the one that the settings give, if they are known. */
  unshownScope?(family: Family, observed: ObservedScope, facts: Facts): Partial<IntendedScope> | undefined;
  /** The family that its scope leaves wide open while it names the other, and that scope with both. */
  openFamily?(input: RuleInput): { family: Family; certain: boolean; inBoth(): Scope } | undefined;
  /** Where the kernel does not follow its settings. */
  drift?(input: RuleInput): Drift | undefined;
  /** How its settings make all NodePorts answer only within `scope`. */
  narrow(scope: Scope, input: RuleInput): Fix;
  /** The same by a firewall rule that spares `approved`, for one whose settings cannot. Asked only if it was read. */
  narrowByRule?(scope: Scope, approved: readonly JudgedPort[], input: RuleInput): Fix;
  /** Drops that the firewall would not carry out, as a policy of its own. */
  closeByPolicy?(drops: readonly Drop[], targets: readonly JudgedPort[], input: RuleInput): FixStep;
  /** The ports that its own host policy does not reach. */
  policyBypasses?(input: RuleInput): readonly Problem[];
  /** Its settings are not the operator's to change. */
  isManaged?(facts: Facts): boolean;
  /** What to do about a forward that has outlived its Service or pod, if the forward is its own. */
  revive?(port: JudgedPort, input: RuleInput): Fix | undefined;
  /** The sentence that says why a loopback hostIP is no fix here. */
  hostIpCaveat?(facts: Facts): string | undefined;
  /** The summary of the firewall rule for one NodePort, which says why its settings will not do. */
  closingOne?(byInterface: boolean): string;
  /** Clauses that say how to close each kind of forward without a firewall, and how to take NodePorts off loopback. */
  readonly remedies?: Partial<Record<PortKind | "loopback", string>>;
}

/** Clauses for the addresses that take NodePorts and should not, and the reverse. */
export function driftClauses(extra: readonly string[], missing: readonly string[]): string[] {
  return [
    ...(extra.length > 0 ? [`takes NodePorts on ${listed(extra, 3)}`] : []),
    ...(missing.length > 0 ? [`takes no NodePorts on ${listed(missing, 3)}`] : []),
  ];
}

export function reviveAgent(program: string, tables: string, pod: string, selector: string): Fix {
  const summary = `${program} is not keeping this node's ${tables} current, and they serve on without it. Read the log of this node's ${pod} pod, then restart it:`;
  const find = `kubectl get pods --all-namespaces --output wide --selector ${selector}`;
  return [byHand(summary, [find], "There is nothing to undo.")];
}
