// From the facts and a policy to a table that has been walked. Pure, like an audit.

import type { Facts } from "../../collectors/facts.ts";
import { isGeneratedTable } from "../../collectors/netfilter/generated-table.ts";
import type { CollectorName } from "../../collectors/registry.ts";
import type { Connection } from "../../collectors/sockets/connections.ts";
import { listed } from "../../lib/text.ts";
import { audit } from "../audit/audit.ts";
import { ruleInput } from "../audit/judge.ts";
import { expose } from "../exposure/expose.ts";
import { createApprover } from "../policy/approvals.ts";
import type { Policy } from "../policy/policy.ts";
import { blindSpots, portRuns } from "../report/describe.ts";
import type { RuleInput } from "../rules/rule.ts";
import { createPermitFinder, type PermitFinder } from "../rules/support/permits.ts";
import { sshServers } from "../rules/support/ssh.ts";
import { ALL_PORTS } from "../walk/flow.ts";
import { tableData, tableText, type WrittenTable } from "../what-if/nft.ts";
import { variantOf } from "../what-if/variant.ts";
import { type Closing, withClients } from "./clients.ts";
import { effectLines, headText } from "./head.ts";
import { type IdlePort, idleEffects } from "./idle.ts";
import { closesAllSsh, lockouts } from "./lockout.ts";
import { type Proof, prove } from "./proof.ts";
import { tableOf } from "./table.ts";
import { asTrial } from "./trial.ts";

/** Too much was out of sight for a table to be proved. Each line of the message is a cause. */
export class CannotProve extends Error {}

export interface GeneratedFirewall extends Omit<Proof, "losses"> {
  /** The nftables file. */
  readonly rules: string;
  /** The file of the same table, as a trial. */
  trialRules(): string;
  readonly closes: readonly Closing[];
  readonly idle: readonly IdlePort[];
  /** A neighbour could open an SSH session, and with the table none can. */
  readonly closesAllSsh: boolean;
  /** Where SSH listens. */
  readonly sshPorts: ReadonlySet<number>;
  /** A sentence for each of these sessions that could not be opened again. */
  lockouts(sessions: readonly Connection[]): string[];
}

/** An audit is complete without these if the user turns them off, but no port could then be judged. */
const NEEDED: readonly CollectorName[] = ["sockets", "owners", "network", "netfilter"];

function checkSight({ facts, policy, coverage, ports }: RuleInput): void {
  const off = NEEDED.filter((name) => coverage.statusOf(name) === "disabled");
  if (off.length === 0 && coverage.gaps.length === 0 && coverage.isComplete(ports)) return;
  // A verdict that is unknown only for odd source ports leaves the audit complete. The proof takes it as open.
  const report = audit(facts, policy);
  const causes = blindSpots(report)
    .filter(({ subject, deliberate }) => !deliberate || off.some((name) => subject.startsWith(`${name}:`)))
    .map(({ subject, detail }) => `${subject}. ${detail}`);
  if (causes.length === 0) causes.push(...coverage.gaps.map(({ reason }) => reason));
  if (causes.length > 0) throw new CannotProve(causes.join("\n"));
}

/** Closing a port that one of the user's own entries may be about could be closing an approved one. */
function checkApprovals({ facts, policy, ports }: RuleInput, { closes }: Proof): void {
  const ownApprovals = createApprover({ ...policy, profiles: [] }, facts);
  const closed = new Set(closes.map(({ protocol, port, kind }) => `${protocol} ${port} ${kind}`));
  const doubtful = ports.filter(
    (port) =>
      port.approvals.inDoubt && closed.has(`${port.protocol} ${port.port} ${port.kind}`) && ownApprovals(port).inDoubt,
  );
  if (doubtful.length === 0) return;
  throw new CannotProve(
    `The policy may allow ${listed(portRuns(doubtful), 8)}, but the owner or the node's labels could not be read. Services, pods and labels need --kubeconfig.`,
  );
}

/** Throws CannotProve, or an Error if the table takes something from an approved port. */
export function planFirewall(
  facts: Facts,
  policy: Policy,
  makeTable: (input: RuleInput, permitsOf: PermitFinder) => WrittenTable = tableOf,
): GeneratedFirewall {
  // Loading a file replaces the table, so one that is loaded now must have no say in the next.
  const node = variantOf(facts).without(isGeneratedTable);
  const input = ruleInput(facts, expose(facts, node.walk(ALL_PORTS)), policy);
  checkSight(input);
  const permitsOf = createPermitFinder(input);
  const table = makeTable(input, permitsOf);
  const after = node.adding([tableData(table)]).walk(ALL_PORTS);
  if (after.gaps.length > 0) throw new CannotProve(after.gaps.map(({ reason }) => reason).join("\n"));

  const proof = prove(input, permitsOf, after);
  const { closes, keeps, remains, losses } = proof;
  if (losses.length > 0) {
    const lines = ["the table would close what must stay open, so it is not printed:", ...effectLines(losses)];
    throw new Error(lines.join("\n"));
  }
  checkApprovals(input, proof);
  const idle = idleEffects(input, permitsOf, after);
  const servers = sshServers(input.ports, facts);
  return {
    rules: `${headText(input, proof, idle, false)}\n${tableText(table)}`,
    trialRules: () => `${headText(input, proof, idle, true)}\n${tableText(asTrial(table))}`,
    closes: withClients(closes, input),
    idle,
    closesAllSsh: closesAllSsh(servers, proof),
    keeps,
    remains,
    sshPorts: new Set(servers.map(({ port }) => port)),
    lockouts: (sessions) => lockouts(sessions, { input, permitsOf, after, proof }),
  };
}
