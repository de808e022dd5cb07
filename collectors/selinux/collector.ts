import { isDeepStrictEqual } from "node:util";
import type { CollectOptions, Collector, Reading } from "../collector.ts";
import type { OwnerFacts } from "../owners/facts.ts";
import type { SocketFacts } from "../sockets/facts.ts";
import type { SecurityLabels, SelinuxFacts } from "./facts.ts";
import { readLabel } from "./label.ts";
import { createPolicyCache, type LoadedPolicy } from "./loaded-policy.ts";
import { readSecurityState, type SecurityState } from "./mode.ts";
import { portTypeOf } from "./policy.ts";

interface Input {
  readonly sockets?: SocketFacts | undefined;
  readonly owners?: OwnerFacts | undefined;
}

const REMEDY = "Run as root; in a pod, with hostPID, SYS_PTRACE, DAC_READ_SEARCH and the SELinux type spc_t.";

function statusOf(state: SecurityState, unreadable: number, policy?: LoadedPolicy): Reading<never> {
  if (state.mode === "disabled") return { status: "absent" };
  if (state.mode === "unknown") {
    return { status: "partial", detail: `The SELinux mode is unknown: ${state.cause}. ${REMEDY}` };
  }
  if (unreadable > 0) {
    return { status: "partial", detail: `The context of ${unreadable} listening process(es) is hidden. ${REMEDY}` };
  }
  // No rule needs port types, so the report is complete without them.
  if (policy && "problem" in policy) {
    return { status: "ok", detail: `Port types are left out, as the policy cannot be read: ${policy.problem}.` };
  }
  return { status: "ok" };
}

export function createSelinuxCollector({ paths }: CollectOptions): Collector<SelinuxFacts, Input> {
  const policyAt = createPolicyCache();
  let previous: SelinuxFacts | undefined;

  return {
    async read({ sockets, owners }) {
      const state = readSecurityState(paths);
      const policy = "selinuxfs" in state ? policyAt(state.selinuxfs) : undefined;
      const processesHaveLabels = state.mode !== "disabled" || state.apparmor;
      const processes = new Map<number, ReturnType<typeof readLabel>>();
      const labels: Record<string, SecurityLabels> = {};

      for (const { inode, protocol, port } of processesHaveLabels ? (sockets?.listeners ?? []) : []) {
        const found: SecurityLabels = {};
        const { pid } = owners?.holders[inode] ?? {};
        if (pid !== undefined) {
          const label = processes.get(pid) ?? readLabel(paths.procfs, pid);
          processes.set(pid, label);
          if (typeof label === "object") Object.assign(found, label);
        }
        const portType = policy && "portTypes" in policy ? portTypeOf(policy.portTypes, protocol, port) : undefined;
        if (portType) found.selinuxPortType = portType;
        if (Object.keys(found).length > 0) labels[inode] = found;
      }

      const facts = { mode: state.mode, labels };
      if (!isDeepStrictEqual(facts, previous)) previous = facts;
      const unreadable = [...processes.values()].filter((label) => label === "unreadable").length;
      return { ...statusOf(state, unreadable, policy), facts: previous };
    },
  };
}
