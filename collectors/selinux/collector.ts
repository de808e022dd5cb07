import { isDeepStrictEqual } from "node:util";
import { attempt } from "../../lib/attempt.ts";
import type { CollectOptions, Collector, Reading } from "../collector.ts";
import { loadLibc } from "../node/libc.ts";
import type { OwnerFacts } from "../owners/facts.ts";
import type { Listener, SocketFacts } from "../sockets/facts.ts";
import type { SecurityLabels, SelinuxFacts } from "./facts.ts";
import { readLabel } from "./label.ts";
import { createPolicyCache } from "./loaded-policy.ts";
import { readSecurityState, type SecurityState } from "./mode.ts";
import { portTypeOf } from "./policy.ts";
import { readSocketType } from "./socket-type.ts";

interface Input {
  readonly sockets?: SocketFacts | undefined;
  readonly owners?: OwnerFacts | undefined;
}

const REMEDY = "Run as root; in a pod, with hostPID, SYS_PTRACE, DAC_READ_SEARCH and the SELinux type spc_t.";

/** No rule needs the types of ports, so without them there is a note and the report is complete. */
function readingOf(
  facts: SelinuxFacts,
  state: SecurityState,
  problems: readonly string[],
  note?: string,
): Reading<SelinuxFacts> {
  if (state.mode === "disabled") return { status: "absent", facts };
  if (state.mode === "unknown") {
    return state.isOuters
      ? { status: "ok", detail: "This node is a container, and SELinux's mode is its machine's.", facts }
      : { status: "partial", detail: `The SELinux mode is unknown: ${state.cause}. ${REMEDY}`, facts };
  }
  return problems.length > 0
    ? { status: "partial", detail: problems.join(" "), facts }
    : { status: "ok", detail: note, facts };
}

export function createSelinuxCollector({ paths }: CollectOptions): Collector<SelinuxFacts, Input> {
  const policyAt = createPolicyCache();
  let previous: SelinuxFacts | undefined;

  return {
    async read({ sockets, owners }): Promise<Reading<SelinuxFacts>> {
      const state = readSecurityState(paths);
      const policy = "selinuxfs" in state ? policyAt(state.selinuxfs) : undefined;
      const libc = policy && attempt(loadLibc);
      const processes = new Map<number, ReturnType<typeof readLabel>>();

      const labelsOf = ({ inode, protocol, port }: Listener): SecurityLabels => {
        const { pid, fd } = owners?.holders[inode] ?? {};
        if (pid !== undefined && !processes.has(pid)) processes.set(pid, readLabel(paths.procfs, pid));
        const ofProcess = pid === undefined ? undefined : processes.get(pid);
        const selinuxSocketType =
          libc && fd !== undefined && readSocketType(libc, `${paths.procfs}/${pid}/fd/${fd}`, inode);
        const selinuxPortType = policy && "portTypes" in policy && portTypeOf(policy.portTypes, protocol, port);
        return {
          ...(typeof ofProcess === "object" && ofProcess),
          ...(selinuxSocketType && { selinuxSocketType }),
          ...(selinuxPortType && { selinuxPortType }),
        };
      };

      const listeners = state.mode === "disabled" && !state.apparmor ? [] : (sockets?.listeners ?? []);
      const labelled = listeners
        .map((listener) => [listener.inode, labelsOf(listener)] as const)
        .filter(([, labels]) => Object.keys(labels).length > 0);
      const facts = { mode: state.mode, labels: Object.fromEntries(labelled) };
      if (previous === undefined || !isDeepStrictEqual(facts, previous)) previous = facts;

      const problems = [
        ...([...processes.values()].includes("unreadable")
          ? [`The context of some listening processes cannot be read. ${REMEDY}`]
          : []),
        ...(policy && !libc ? ["The types of sockets cannot be read, as the koffi package does not load."] : []),
      ];
      const cause = policy && "problem" in policy ? policy.problem : undefined;
      return readingOf(
        previous,
        state,
        problems,
        cause && `Port types are left out: the policy cannot be read (${cause}).`,
      );
    },
  };
}
