import { loadBpf } from "../../test/lab/support/bpf.ts";
import { LINKS } from "../../test/lab/support/testbed.ts";
import { calicoOn, natMaps } from "../../test/support/calico-maps.ts";
import { addressIn, measureServiceMaps } from "../service-maps.ts";

const DUMP = ["bpftool", "map", "dump", "pinned", "/sys/fs/bpf/tc/globals/cali_v4_nat_fe3"];
const [OWN] = LINKS.outside.node;

/** Each has a ClusterIP and two backends. A NodePort also has an entry for the node's address, and one for all ones. */
function serviceOf(id, nodePorts) {
  const onNode = id < nodePorts ? [OWN, "255.255.255.255"].map((address) => [address, 30000 + id]) : [];
  const backends = [2 * id, 2 * id + 1].map((pod) => [addressIn("10.245", pod), 8080]);
  return { id, frontEnds: [[addressIn("10.96", id), 80], ...onNode], backends };
}

async function measureCalico({ node }, sized) {
  const [count, nodePorts] = [sized(10_000), sized(1000)];
  const index = Number(await node.sh("cat /sys/class/net/eth0/ifindex"));
  const services = Array.from({ length: count }, (_, id) => serviceOf(id, nodePorts));
  const blocks = Array.from({ length: Math.ceil(count / 32) }, (_, block) => addressIn("10.245", 64 * block));
  await loadBpf(node, calicoOn("eth0", index, OWN, blocks, services));
  const last = services.at(-1);
  let port = 1;
  const moveBackend = () =>
    loadBpf(node, { maps: natMaps([{ ...last, backends: last.backends.map(([address]) => [address, port++]) }]) });
  return measureServiceMaps(node, nodePorts, DUMP, moveBackend);
}

export const ROWS = {
  calico: {
    load: "10,000 Services in real BPF maps of Calico's layout, 1,000 with a NodePort",
    measure: measureCalico,
  },
};
