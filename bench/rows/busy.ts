import * as busy from "../../test/lab/support/busy-node.ts";
import { buildPolicyChains, buildUplinks } from "../../test/lab/support/many-interfaces.ts";
import { measurePod } from "../pod.ts";
import * as shapes from "../shapes.ts";

/** `targets` are for the first report and for one change. `optionsFor` gives `measurePod` its options. */
function row(load, full, build, [first, change], optionsFor = (_node, _size) => ({})) {
  return {
    load,
    async measure(testbed, sized) {
      const { node } = testbed;
      return measurePod(node, await build(testbed, sized(full)), { first, change }, optionsFor(node, sized(full)));
    },
  };
}

const onNode =
  (build) =>
  ({ node }, size) =>
    build(node, size);

export const ROWS = {
  addresses: row(
    "100 addresses on one interface, and at both sizes 2,000 NodePorts. An endpoint moves.",
    100,
    ({ node }, size) => busy.buildAddresses(node, size, 2000),
    [2.5, 0.15],
    (node) => ({
      others: { "a new Service": { change: (step) => shapes.addService(node, 2000 + step), target: 0.4 } },
    }),
  ),
  balancers: row(
    "2,000 LoadBalancers with three source ranges each. An endpoint moves.",
    2000,
    onNode(shapes.buildBalancers),
    [3.5, 0.3],
  ),
  docker: row("10,000 published UDP ports. One more is published.", 10_000, onNode(shapes.buildDocker), [4, 1]),
  fail2ban: row("15,000 bans of one rule each. One is added.", 15_000, onNode(shapes.buildFail2ban), [3, 1]),
  ipset: row("100,000 addresses with time-outs in an ipset. One is added.", 100_000, onNode(busy.buildIpset), [3, 0.5]),
  nftset: row("The same in an nftables set", 100_000, onNode(busy.buildNftSet), [3, 0.5]),
  geo: row("100,000 IPv6 networks in an interval set. One is added.", 100_000, onNode(shapes.buildGeo), [4, 0.5]),
  media: row("20,000 UDP sockets. One more opens.", 20_000, onNode(busy.buildMedia), [2.5, 0.5]),
  policy: row(
    "5,000 listeners, each wider than its own entry in the policy. One more opens.",
    5000,
    onNode(shapes.buildListeners),
    [3, 0.5],
    (_node, size) => ({ flags: ["--policy", shapes.policyFile(size)] }),
  ),
  masks: row(
    "10 tables of one priority, each with a DNAT rule for a port mask. A socket opens.",
    10,
    onNode(shapes.buildMasks),
    [5, 0.5],
    () => ({ mayBeIncomplete: true }),
  ),
  pods: row("250 pods with a veth, a route and a listener. One is replaced.", 250, onNode(shapes.buildPods), [4, 0.3]),
  vpc: row(
    "8 interfaces of 29 pods, as the AWS VPC CNI lays them out. A routing rule is added.",
    8,
    busy.buildVpc,
    [2, 0.5],
  ),
  routes: row("200,000 routes. One is added.", 200_000, onNode(busy.buildRoutes), [2, 0.15]),
  services: row(
    "10,000 Services of five endpoints, ten with a NodePort. A ClusterIP's endpoint moves.",
    10_000,
    onNode(busy.buildServices),
    [3, 0.15],
  ),
  uplinks: row(
    "30 interfaces with their own tables, and 200 NodePorts. A routing rule is added.",
    30,
    buildUplinks,
    [4, 1],
  ),
  policies: row(
    "250 pods behind network policies, and 100 NodePorts. A policy's rule changes.",
    250,
    buildPolicyChains,
    [4, 1],
  ),
};
