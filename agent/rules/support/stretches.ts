// A media server holds thousands of ports that differ only in their number. Each has its finding, but they share one
// fix, for the whole range, since nobody runs a command for each.
import { haveSameMembers } from "../../../lib/shallow.ts";
import { sensitiveService } from "../../policy/sensitive-services.ts";
import { portName } from "../../report/describe.ts";
import type { Finding } from "../../report/model.ts";
import type { JudgedPort, Problem, RuleInput } from "../rule.ts";

const SHORTEST_STRETCH = 32;
/** The unused numbers that may lie between two ports of a stretch. */
const WIDEST_GAP = 64;
/** Below this, advice may depend on the number. */
const FIRST_UNPRIVILEGED_PORT = 1024;

function continues(earlier: JudgedPort | undefined, port: JudgedPort | undefined): boolean {
  if (earlier === undefined || port?.kind !== "socket" || earlier.port < FIRST_UNPRIVILEGED_PORT) return false;
  if (port.port - earlier.port > WIDEST_GAP + 1 || !haveSameMembers(earlier, port, "port")) return false;
  // In a run, a number says nothing of the service.
  return "inRun" in port || (sensitiveService(earlier) === undefined && sensitiveService(port) === undefined);
}

/** A problem for each port that `isAtFault`, or one for a whole stretch of them with no other port between. */
export function problemsOfPorts(
  { ports }: RuleInput,
  isAtFault: (port: JudgedPort) => boolean,
  problemOf: (port: JudgedPort) => Problem,
): Problem[] {
  const problems: Problem[] = [];
  for (let start = 0, end = 1; start < ports.length; start = end++) {
    const first = ports[start] as JudgedPort;
    while (continues(ports[end - 1], ports[end])) end++;
    if (!isAtFault(first)) continue;
    const stretch = ports.slice(start, end);
    if (stretch.length < SHORTEST_STRETCH) problems.push(...stretch.map(problemOf));
    else {
      // Ephemeral ports have one id, and so one finding.
      const whole = first.ephemeral ? first : { ...first, portEnd: (stretch.at(-1) as JudgedPort).port };
      problems.push({ ...problemOf(whole), stretch });
    }
  }
  return problems;
}

/** The finding of each port that `problem` stands for. */
export function findingsAlong(finding: Finding, { at, stretch, concerns: [whole] }: Problem): Finding[] {
  if (stretch === undefined || whole === undefined || at?.ephemeral) return [finding];
  const around = (text: string, part: string): string[] => {
    const start = text.indexOf(part);
    return [text.slice(0, start), text.slice(start + part.length)];
  };
  const id = around(finding.id, `${whole.port}`);
  const message = around(finding.message, portName(whole));
  return stretch.map((port) => ({
    ...finding,
    id: id.join(`${port.port}`),
    port: port.port,
    message: message.join(portName(port)),
  }));
}
