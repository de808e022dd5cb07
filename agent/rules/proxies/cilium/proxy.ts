// Cilium's own settings for where NodePorts answer. No firewall hook sees the address and port that a client dialled.

import { FAMILIES } from "../../../../lib/ip/address.ts";
import { type AddressSet, includesAddress, toCidrs } from "../../../../lib/ip/cidr.ts";
import { isSubset, subtract } from "../../../../lib/ip/ranges.ts";
import { ANY_ADDRESS, LINK_LOCAL, LOOPBACK } from "../../../../lib/ip/well-known.ts";
import { listed } from "../../../../lib/text.ts";
import { systemPods } from "../../../policy/profiles/profile.ts";
import { signReader } from "../../../policy/profiles/signs.ts";
import type { Scope } from "../../../policy/scope.ts";
import { yamlList } from "../../../policy/yaml-text.ts";
import type { Step } from "../../../report/steps.ts";
import { type Fix, inPolicy, restart, setting, steps } from "../../fixes/steps.ts";
import { plain } from "../../fixes/text.ts";
import type { RuleInput } from "../../rule.ts";
import { reviveAgent, type ServiceProxy } from "../proxy.ts";
import { ciliumDrift, ROLLOUT } from "./drift.ts";

/** An empty list would mean every interface. Cilium never picks a loopback address, so this one means none. */
const NO_ADDRESS = "127.0.0.0/8";

const REVIVE = reviveAgent("cilium-agent", "maps", "Cilium", "k8s-app=cilium");

export const cilium: ServiceProxy = {
  name: "cilium",
  firewallCloses: "none",
  // kubeadm's ConfigMap for kube-proxy often outlives the move to Cilium, and then means nothing.
  setting: {
    from: "cilium",
    title: "Cilium's nodeport-addresses",
    always: ["loopback"],
    read: ({ kubernetes }) => kubernetes?.ciliumConfig?.nodePortAddresses,
  },
  choosesInterfaces: true,
  drift: ciliumDrift,
  narrow,
  // With its maps unread, a forward that shows is a rule that another left behind.
  revive: (_port, { proxy }) => (proxy.isPlaneRead ? REVIVE : undefined),
  // 1.16 heeds a loopback hostIP, and is known by entries that have no protocol. Later versions cannot be told apart.
  hostIpCaveat: ({ kubernetes }) =>
    kubernetes?.ignoresProtocol ? undefined : "A loopback hostIP does not keep it private in every version of Cilium.",
  remedies: {
    nodeport: "narrow `nodePort.addresses` and `devices` in Cilium's Helm values",
    hostport: "remove the hostPorts",
  },
};

/** GKE calls its Cilium Dataplane V2, and runs it as `anetd`. */
const MANAGED = { GKE: { owners: systemPods("anetd") }, AKS: { labels: ["kubernetes.azure.com/ebpf-dataplane"] } };

function narrow(scope: Scope, input: RuleInput): Fix {
  const isShown = signReader(input.facts);
  const [manager] = Object.entries(MANAGED).find(([, evidence]) => isShown(evidence)) ?? [];
  if (manager !== undefined)
    return [
      setting(
        `${manager} manages Cilium here, and offers no setting for this. Limit the NodePorts with the cloud's firewall.`,
      ),
    ];
  const networks = input.scopes.networks(scope);
  const cidrs = FAMILIES.flatMap((family) =>
    toCidrs(
      family,
      isSubset(ANY_ADDRESS[family], networks[family]) ? networks[family] : subtract(networks[family], LOOPBACK[family]),
    ),
  );
  const list = (cidrs.length > 0 ? cidrs : [NO_ADDRESS]).map((cidr) => `"${cidr}"`).join(", ");
  const addresses = setting(
    "Cilium serves NodePorts here, and ignores kube-proxy's settings. Set this in its Helm values. It narrows hostPorts too, and closes an IP family that it leaves out:",
    [`nodePort: { addresses: [${list}] }`],
  );
  return steps(
    addresses,
    shutInterfaces(networks, input),
    restart("Then upgrade the release, and restart the agents:", ROLLOUT),
    !includesAddress(networks, "127.0.0.1") &&
      inPolicy(
        "Cilium serves NodePorts on loopback whatever its settings say, so a scope in the policy must name loopback too.",
      ),
  );
}

/** The program on any interface serves every address in the map. */
function shutInterfaces(networks: AddressSet, { facts }: RuleInput): Step | undefined {
  const carriers = facts.bpf?.cilium?.devices.map(({ name }) => name) ?? [];
  const isInScope = (address: string): boolean =>
    includesAddress(networks, address) && !includesAddress(LINK_LOCAL, address);
  const kept = (facts.network?.interfaces ?? [])
    .filter(({ name, addresses }) => carriers.includes(name) && addresses.some(({ address }) => isInScope(address)))
    .map(({ name }) => name);
  const others = carriers.filter((name) => !kept.includes(name));
  if (kept.length === 0 || others.length === 0) return undefined;
  return setting(
    `A neighbour on ${plain(listed(others, 3))} can still route to those addresses. Only this shuts an interface, and it also ends Cilium's external addresses, host firewall and BPF masquerading there:`,
    [`devices: ${yamlList(kept)}`],
  );
}
