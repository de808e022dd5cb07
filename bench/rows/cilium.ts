import { loadBpf } from "../../test/lab/support/bpf.ts";
import { LINKS } from "../../test/lab/support/testbed.ts";
import { ciliumOn, serviceMaps } from "../../test/support/cilium-maps.ts";
import { startAgent, startWarmAgent } from "../agent.ts";
import { againstTarget, mebibytes, milliseconds, overBaseline } from "../format.ts";
import { AUDIT, checkAudit, cpuTime, interleave } from "../measure.ts";

const DUMP = ["bpftool", "map", "dump", "pinned", "/sys/fs/bpf/tc/globals/cilium_lb4_services_v2"];

const addressIn = (network, number) => `${network}.${number >> 8}.${number & 255}`;

/** Each has a ClusterIP and two backends. A NodePort also has an entry for the node's address, and one for 0.0.0.0. */
function frontEndsOf(service, nodePorts) {
  const backends = [2 * service + 1, 2 * service + 2].map((id) => ({
    id,
    address: addressIn("10.245", id),
    port: 8080,
  }));
  const clusterIp = { id: 1 + service, type: "ClusterIP", address: addressIn("10.96", service), port: 80, backends };
  if (service >= nodePorts) return [clusterIp];
  const port = 30000 + service;
  return [
    clusterIp,
    { id: 20_000 + service, type: "NodePort", address: LINKS.outside.node[0], port, backends },
    { id: 30_000 + service, type: "surrogate", address: "0.0.0.0", port, backends },
  ];
}

async function measureCilium({ node }, sized) {
  const [services, nodePorts] = [sized(10_000), sized(1000)];
  const index = Number(await node.sh("cat /sys/class/net/eth0/ifindex"));
  const frontEnds = Array.from({ length: services }, (_, service) => frontEndsOf(service, nodePorts)).flat();
  await loadBpf(node, ciliumOn("eth0", index, frontEnds));
  await checkAudit(node, "nodeport", nodePorts);
  const { audit, dump } = await interleave(3, { audit: () => cpuTime(node, AUDIT), dump: () => cpuTime(node, DUMP) });

  const agent = await startWarmAgent(node);
  const scan = await agent.scanTime(30);
  await agent.stop();

  // In a large cluster some pod starts or stops between most scans. The interval leaves time to make that change.
  const busy = await startAgent(node, { interval: "500ms" });
  const [clusterIp] = frontEndsOf(services - 1, nodePorts);
  let port = 1;
  const moveBackend = () =>
    loadBpf(node, { maps: serviceMaps([{ ...clusterIp, backends: [{ ...clusterIp.backends[0], port: port++ }] }]) });
  const churn = await busy.scanTime(10, moveBackend);

  return {
    "`--audit`, over `bpftool map dump`": overBaseline(audit, dump),
    "A warm scan; one after a backend has changed": [scan, churn]
      .map((time) => againstTarget(time, 50, milliseconds))
      .join("; "),
    "The agent's memory": mebibytes(busy.memory().resident),
  };
}

export const ROWS = {
  cilium: {
    load: "10,000 Services in real BPF maps of Cilium's layout, 1,000 with a NodePort",
    measure: measureCilium,
  },
};
