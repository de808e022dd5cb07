// What the rules ask of whatever serves Services on a node. What a proxy leaves out does not apply to it.
import type { Facts } from "../../../collectors/facts.ts";
import type { Family } from "../../../lib/ip/address.ts";
import type { ObservedScope } from "../../exposure/types.ts";
import type { Scope } from "../../policy/scope.ts";
import type { PortKind } from "../../report/model.ts";
import type { Fix } from "../fixes/steps.ts";
import type { JudgedPort, Problem, RuleInput } from "../rule.ts";

/** Where a proxy would take NodePorts if it started now. */
export interface IntendedScope {
  readonly wildcardFamilies: readonly Family[];
  takes(address: string): boolean;
}

export interface ServiceProxy {
  /** `kube-proxy`, or its name in `DATA_PLANES`. */
  readonly name: string;
  /** Which of its forwards a firewall rule can close. With `some`, a trial of the rule tells. */
  readonly firewallCloses: "all" | "some" | "none";
  /** Its setting for where NodePorts answer, and the scope that it serves whatever that says. */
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
  drift?(input: RuleInput): Problem[];
  /** How to make all NodePorts answer only within `scope`. That must spare those in `approved`, or warn of them. */
  narrow(scope: Scope, approved: readonly JudgedPort[], input: RuleInput): Fix;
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
