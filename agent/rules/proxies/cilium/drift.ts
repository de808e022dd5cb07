// Where Cilium's ConfigMap and its maps disagree. The agent reads that ConfigMap only as it starts.
import type { CiliumFacts } from "../../../../collectors/bpf/cilium/facts.ts";
import type { CiliumConfig } from "../../../../collectors/kubernetes/facts.ts";
import { familyOf } from "../../../../lib/ip/address.ts";
import { addressSet, includesAddress } from "../../../../lib/ip/cidr.ts";
import { LINK_LOCAL } from "../../../../lib/ip/well-known.ts";
import { listed } from "../../../../lib/text.ts";
import { restart } from "../../fixes/steps.ts";
import { plain } from "../../fixes/text.ts";
import type { RuleInput } from "../../rule.ts";
import { type Drift, driftClauses } from "../proxy.ts";

export const ROLLOUT = "kubectl -n kube-system rollout restart daemonset cilium";
const SOURCE = "ConfigMap kube-system/cilium-config";

/** The first term that matches decides. Where none does, a list with an exclusion may mean either. */
function leavesOut(terms: readonly string[], device: string): boolean {
  const match = terms.find((term) => {
    const pattern = term.replace(/^!/, "");
    return pattern.endsWith("+") ? device.startsWith(pattern.slice(0, -1)) : device === pattern;
  });
  return match?.startsWith("!") ?? (terms.length > 0 && !terms.some((term) => term.startsWith("!")));
}

function addressDrift(
  { nodePortAddresses }: CiliumConfig,
  cilium: CiliumFacts,
  { facts, nodePorts }: RuleInput,
): { extra: string[]; missing: string[] } {
  // The maps show a scope only as the addresses of existing NodePorts.
  if (nodePortAddresses.length === 0 || nodePorts.observed.length === 0) return { extra: [], missing: [] };
  const intended = addressSet(nodePortAddresses);
  const isServed = (address: string): boolean => nodePorts.observed.includes(address);
  const external = facts.network?.interfaces.filter(({ zone, up }) => zone === "external" && up) ?? [];
  const held = external.flatMap(({ name, addresses }) => addresses.map(({ address }) => ({ name, address })));
  const couldServe = ({ name, address }: (typeof held)[number]): boolean =>
    !includesAddress(LINK_LOCAL, address) &&
    cilium.devices.some((device) => device.name === name && device.families.includes(familyOf(address)));
  return {
    extra: held.map(({ address }) => address).filter((one) => isServed(one) && !includesAddress(intended, one)),
    missing: held
      .filter(couldServe)
      .map(({ address }) => address)
      .filter((one) => !isServed(one) && includesAddress(intended, one)),
  };
}

export function ciliumDrift(input: RuleInput): Drift | undefined {
  const { bpf, kubernetes } = input.facts;
  const [config, cilium] = [kubernetes?.ciliumConfig, bpf?.cilium];
  if (config === undefined || cilium === undefined || !input.proxy.isPlaneRead) return undefined;
  const { extra, missing } = addressDrift(config, cilium, input);
  const devices = cilium.devices.map(({ name }) => name).filter((name) => leavesOut(config.devices, name));
  const differences = [
    ...driftClauses(extra, missing),
    ...(devices.length > 0 ? [`serves through ${plain(listed(devices, 3))}`] : []),
  ];
  if (differences.length === 0) return undefined;
  const settings = [
    ...(extra.length + missing.length > 0 ? [`nodeport-addresses: ${listed(config.nodePortAddresses, 4)}`] : []),
    ...(devices.length > 0 ? [`devices: ${plain(listed(config.devices, 4))}`] : []),
  ];
  const remedy = `Cilium reads its settings only when it starts. Check that ${SOURCE} is what you want, and that no CiliumNodeConfig overrides it, then restart the agents:`;
  return {
    message: `Cilium ${differences.join(" and ")}, which is not what ${SOURCE} (${settings.join("; ")}) gives.`,
    addresses: [...extra, ...missing],
    wouldClose: (reach) => extra.includes(reach.address) || devices.includes(reach.interface),
    restart: restart(remedy, ROLLOUT),
  };
}
