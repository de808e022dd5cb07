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

/** The node's open sessions, which a snapshot does not hold, and the one that this command runs in. */
async function sshSessions(
  { snapshotFile, collect }: Settings,
  { sshPorts }: GeneratedFirewall,
): Promise<Connection[]> {
  const { sessionNamedBy } = await import("../../firewall/lockout.ts");
  const own = sessionNamedBy(process.env.SSH_CONNECTION);
  if (snapshotFile !== undefined || sshPorts.size === 0) return own;
  const { findView } = await import("../../../collectors/node/view.ts");
  const { readConnections } = await import("../../../collectors/sockets/connections.ts");
  try {
    return [...own, ...readConnections(findView(collect.paths), sshPorts)];
  } catch (error) {
    throw new InputError(`Cannot list the open SSH sessions: ${messageOf(error)}. --allow-lockout goes on without.`);
  }
}

export const firewall = defineCommand({
  word: "firewall",
  operands: [],
  summary: "Print a proved nftables table that enforces the policy",
  example: "firewall --policy policy.yaml --output-file firewall.nft",
  flags: [...POLICY_FLAGS, ...OUTPUT_FLAGS, "snapshot", ...NODE_FLAGS],
  ownFlags: { "allow-lockout": { kind: "switch", summary: "Print it even if it locks out an open SSH session" } },
  formats: ["table", "json"],
  async run({ settings, flags }) {
    const mayLockOut = flags.isOn("allow-lockout");
    const { loadPolicy } = await import("../../audit/load-policy.ts");
    const { CannotProve, planFirewall } = await import("../../firewall/firewall.ts");
    const { isSsh } = await import("../../rules/support/ssh.ts");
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

    const lockouts = mayLockOut ? [] : plan.lockouts(await sshSessions(settings, plan));
    if (lockouts.length > 0) {
      const advice = "Allow that client in the policy, or give --allow-lockout.";
      throw new InputError(["This firewall would lock out an open SSH session:", ...lockouts, advice].join("\n"));
    }
    const { rules, closes, keeps, remains } = plan;
    await emit(
      settings,
      settings.output === "json" ? renderJson({ rules, closes, keeps, remains }) : rules,
      "private-if-new",
    );
    const narrowed = closes.filter((effect) => isSsh(effect) && effect.paths.some(({ indirect }) => !indirect));
    if (settings.snapshotFile !== undefined && !mayLockOut && narrowed.length > 0)
      complain(
        `It closes SSH (${portRuns(narrowed).join(", ")}) to some clients, and a snapshot does not show who is connected.`,
      );
    if (remains.length === 0) return EXIT.clean;
    complain(`It cannot close ${listed(portRuns(remains), 5)}. The head of the file says why.`);
    return EXIT.findings;
  },
});
