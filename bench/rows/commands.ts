import { buildServices } from "../../test/lab/support/busy-node.ts";
import { PORTSCOPE } from "../../test/support/processes.ts";
import { scratch } from "../../test/support/scratch.ts";
import { milliseconds } from "../format.ts";
import { checkAudit, cpuTime } from "../measure.ts";
import { buildListeners, policyFile } from "../shapes.ts";

/** The commands that take one node. The others have rows of their own. */
async function measureCommands({ node }, sized) {
  await buildServices(node, sized(500), { nodePorts: sized(200), endpoints: 2 });
  await buildListeners(node, sized(300));
  await checkAudit(node, "nodeport", sized(200));
  const [policy, snapshot] = [policyFile(sized(300)), `${scratch()}/node.json`];
  const commands = {
    "--audit": ["--policy", policy, "--fail-on=never"],
    snapshot: [`--output-file=${snapshot}`],
    "--audit --snapshot": [snapshot, "--policy", policy, "--fail-on=never"],
    explain: ["30000", "--policy", policy],
    learn: [],
    firewall: ["--policy", policy],
    "check-policy": [policy],
    diff: [snapshot, snapshot],
  };
  const figures = {};
  for (const [command, rest] of Object.entries(commands)) {
    figures[`\`${command}\``] = milliseconds(await cpuTime(node, [PORTSCOPE, ...command.split(" "), ...rest]));
  }
  return figures;
}

export const ROWS = {
  commands: {
    load: "500 Services, 200 with a NodePort, and 300 listeners with a policy entry each",
    measure: measureCommands,
  },
};
