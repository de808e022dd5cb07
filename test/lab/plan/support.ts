import assert from "node:assert/strict";
import { PORTSCOPE } from "../../support/processes.ts";

/** The plan as JSON, with its exit code. */
export async function plan(node, flags, input = "", wrapper = []) {
  const { code, stdout, stderr } = await node.run([...wrapper, PORTSCOPE, "plan", "--output", "json", ...flags], {
    input,
  });
  assert.ok(stdout.startsWith("{"), `plan exited with ${code} and no forecast: ${stderr}`);
  return { code, ...JSON.parse(stdout) };
}

export const briefly = ({ changes }) => changes.map(({ change, protocol, port }) => `${change} ${protocol}/${port}`);

const SAYS = { true: ["opened", "widened"], false: ["closed", "narrowed"] };

/** Whether a forecast says that a probe would come to answer, or cease to. */
export function foretells({ changes }, { protocol, port, address }, answers) {
  return changes.some(
    (one) =>
      SAYS[answers].includes(one.change) &&
      one.protocol === protocol &&
      one.port <= port &&
      port <= (one.portEnd ?? one.port) &&
      (one.addresses?.includes(address) ?? true),
  );
}
