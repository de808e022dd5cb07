import type { Facts } from "../../../collectors/facts.ts";
import type { Connection } from "../../../collectors/sockets/connections.ts";
import { InputError, messageOf } from "../../../lib/errors.ts";
import { renderJson } from "../../../lib/json.ts";
import { listed } from "../../../lib/text.ts";
import type { GeneratedFirewall } from "../../firewall/firewall.ts";
import { complain } from "../../output/write.ts";
import { defineCommand } from "../command.ts";
import { EXIT } from "../exit-code.ts";
import { NODE_FLAGS, OUTPUT_FLAGS, POLICY_FLAGS } from "../flags.ts";
import type { Settings } from "../settings.ts";
import { emit, readNode } from "./common.ts";

const MOST_IN_USE = 20;

/** The node's open sessions, and the one that this command runs in. */
async function sshSessions(
  { snapshotFile, collect }: Settings,
  { connections }: Facts,
  { sshPorts }: GeneratedFirewall,
): Promise<Connection[]> {
  const { sessionNamedBy } = await import("../../firewall/lockout.ts");
  const known = [
    ...sessionNamedBy(process.env.SSH_CONNECTION),
    ...(connections?.destinations ?? []).flatMap(({ protocol, address, port, sources }) =>
      protocol === "tcp" && sshPorts.has(port) ? sources.map(([peer]) => ({ address, port, peer })) : [],
    ),
  ];
  if (snapshotFile !== undefined || connections !== undefined || sshPorts.size === 0) return known;
  const { findView } = await import("../../../collectors/node/view.ts");
  const { readConnections } = await import("../../../collectors/sockets/connections.ts");
  try {
    return [...known, ...readConnections(findView(collect.paths), sshPorts)];
  } catch (error) {
    throw new InputError(`Cannot list the open SSH sessions: ${messageOf(error)}. --allow-lockout goes on without.`);
  }
}

async function refuseLockouts(settings: Settings, facts: Facts, plan: GeneratedFirewall): Promise<void> {
  const lockouts = plan.lockouts(await sshSessions(settings, facts, plan));
  if (lockouts.length > 0) {
    const advice = "Allow that client in the policy, or give --allow-lockout.";
    throw new InputError(["This firewall would lock out an open SSH session:", ...lockouts, advice].join("\n"));
  }
  // Whoever runs it on the node has another way in, or has just been told.
  if (settings.snapshotFile !== undefined && plan.closesAllSsh)
    throw new InputError("This firewall would close SSH to everyone. Allow it in the policy, or give --allow-lockout.");
}

/** Not in the file, whose bytes would then change with every connection. */
async function tellClients(facts: Facts, { closes }: GeneratedFirewall): Promise<void> {
  const { clientsText, unreadClients } = await import("../../exposure/clients.ts");
  const { portName } = await import("../../report/describe.ts");
  const inUse = closes.filter(({ clients }) => clients.length > 0);
  const lines = inUse.slice(0, MOST_IN_USE).map((port) => `${portName(port)}: ${clientsText(port.clients)}`);
  const more = inUse.length > MOST_IN_USE ? ["--output json has the rest."] : [];
  if (lines.length > 0)
    complain(["Enforced, it keeps these clients from connecting again:", ...lines, ...more].join("\n"));
  const unread = closes.length > 0 && unreadClients(facts);
  if (unread) complain(unread);
}

export const firewall = defineCommand({
  word: "firewall",
  operands: [],
  summary: "Print a proved nftables table that enforces the policy",
  example: "firewall --policy policy.yaml --output-file firewall.nft",
  flags: [...POLICY_FLAGS, ...OUTPUT_FLAGS, "snapshot", ...NODE_FLAGS],
  ownFlags: {
    trial: { kind: "switch", summary: "Drop nothing, and note the answered connections that it would drop" },
    "allow-lockout": { kind: "switch", summary: "Print it even if it locks out an open SSH session" },
  },
  formats: ["table", "json"],
  async run({ settings, flags }) {
    const isTrial = flags.isOn("trial");
    const mayLockOut = isTrial || flags.isOn("allow-lockout");
    const { loadPolicy } = await import("../../audit/load-policy.ts");
    const { CannotProve, planFirewall } = await import("../../firewall/firewall.ts");
    const { portRuns } = await import("../../report/describe.ts");
    const policy = await loadPolicy(settings.policy);
    const { facts } = await readNode(settings);
    let plan: GeneratedFirewall;
    try {
      plan = planFirewall(facts, policy);
    } catch (error) {
      if (!(error instanceof CannotProve)) throw error;
      complain(`The audit is incomplete, so no firewall can be proved:\n${error.message}`);
      return EXIT.unsure;
    }

    if (!mayLockOut) await refuseLockouts(settings, facts, plan);
    const { closes, keeps, remains, idle } = plan;
    const rules = isTrial ? plan.trialRules() : plan.rules;
    await emit(
      settings,
      settings.output === "json" ? renderJson({ rules, closes, keeps, remains, idle }) : rules,
      "private-if-new",
    );
    await tellClients(facts, plan);
    const narrowed = closes.filter(
      ({ protocol, port, paths }) =>
        protocol === "tcp" && plan.sshPorts.has(port) && paths.some(({ indirect }) => !indirect),
    );
    if (settings.snapshotFile !== undefined && !mayLockOut && narrowed.length > 0)
      complain(
        `It closes SSH (${portRuns(narrowed).join(", ")}) to some clients, and a snapshot does not show who is connected now.`,
      );
    if (remains.length === 0) return EXIT.clean;
    complain(`It cannot close ${listed(portRuns(remains), 5)}. The head of the file says why.`);
    return EXIT.findings;
  },
});
