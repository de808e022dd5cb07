// What the rows of the data planes that keep their Services in BPF maps share.
import { startAgent, startWarmAgent } from "./agent.ts";
import { againstTarget, mebibytes, milliseconds, overBaseline } from "./format.ts";
import { AUDIT, checkAudit, cpuTime, interleave } from "./measure.ts";

export const addressIn = (network, number) => `${network}.${number >> 8}.${number & 255}`;

/** `dumpCommand` is the baseline, and `moveBackend` makes one change to the maps. */
export async function measureServiceMaps(node, nodePorts, dumpCommand, moveBackend) {
  await checkAudit(node, "nodeport", nodePorts);
  const { audit, dump } = await interleave(3, {
    audit: () => cpuTime(node, AUDIT),
    dump: () => cpuTime(node, dumpCommand),
  });

  const agent = await startWarmAgent(node);
  const scan = await agent.scanTime(30);
  await agent.stop();

  // In a large cluster some pod starts or stops between most scans. The interval leaves time to make that change.
  const busy = await startAgent(node, { interval: "500ms" });
  const churn = await busy.scanTime(10, moveBackend);

  return {
    "`--audit`, over `bpftool map dump`": overBaseline(audit, dump),
    "A warm scan; one after a backend has changed": [scan, churn]
      .map((time) => againstTarget(time, 50, milliseconds))
      .join("; "),
    "The agent's memory": mebibytes(busy.memory().resident),
  };
}
