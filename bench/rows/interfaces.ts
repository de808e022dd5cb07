import { startWarmAgent } from "../agent.ts";
import { milliseconds } from "../format.ts";
import { AUDIT, cpuTime, interleave } from "../measure.ts";

/** A full node under kube-proxy's IPVS mode: a veth for each pod, and an address for each Service. */
async function measureInterfaces({ node }, sized) {
  const pods = Array.from({ length: sized(150) }, (_, index) => [
    `link add veth${2 * index} up type veth peer name veth${2 * index + 1}`,
    `link set veth${2 * index + 1} up`,
  ]);
  const services = Array.from(
    { length: sized(5000) },
    (_, n) => `address add 10.96.${n >> 8}.${n & 255}/32 dev kube-ipvs0`,
  );
  // A bridge stands in for the dummy device, which some kernels lack.
  await node.sh("ip -batch -", [...pods.flat(), "link add kube-ipvs0 type bridge", ...services].join("\n"));
  await node.listen([22, 10250, 10256].map((port) => ({ protocol: "tcp", address: "::", port })));
  const agent = await startWarmAgent(node);
  const { audit, scan } = await interleave(1, { audit: () => cpuTime(node, AUDIT), scan: () => agent.scanTime(20) });
  return { "`--audit`; a warm scan": [audit, scan].map(milliseconds).join("; ") };
}

export const ROWS = {
  interfaces: { load: "300 veths, and 5,000 addresses on `kube-ipvs0`", measure: measureInterfaces },
};
