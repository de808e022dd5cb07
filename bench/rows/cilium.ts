import { loadBpf } from "../../test/lab/support/bpf.ts";
import { LINKS } from "../../test/lab/support/testbed.ts";
import { ciliumOn, serviceMaps } from "../../test/support/cilium-maps.ts";
import { addressIn, measureServiceMaps } from "../service-maps.ts";

const DUMP = ["bpftool", "map", "dump", "pinned", "/sys/fs/bpf/tc/globals/cilium_lb4_services_v2"];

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
  const [clusterIp] = frontEndsOf(services - 1, nodePorts);
  let port = 1;
  const moveBackend = () =>
    loadBpf(node, { maps: serviceMaps([{ ...clusterIp, backends: [{ ...clusterIp.backends[0], port: port++ }] }]) });
  return measureServiceMaps(node, nodePorts, DUMP, moveBackend);
}

export const ROWS = {
  cilium: {
    load: "10,000 Services in real BPF maps of Cilium's layout, 1,000 with a NodePort",
    measure: measureCilium,
  },
};
