// What Calico's NAT does with a neighbour's connection to one of its front ends.
import type { CalicoBackend, CalicoFrontEnd } from "../../../collectors/bpf/calico/facts.ts";
import { formatAddress, parseAddress } from "../../../lib/ip/address.ts";
import { type AddressSet, addressSet } from "../../../lib/ip/cidr.ts";
import { splitByValue } from "../../walk/evaluate.ts";
import type { Flow, Forward } from "../../walk/flow.ts";
import { type StageExits, translated } from "../../walk/plane-stages.ts";

/** One for each kind of port, so that a port's kind can be told from what forwarded it. */
export const NODE_PORT: Forward = { plane: "Calico" };
export const EXTERNAL_ADDRESS: Forward = { plane: "Calico" };

export const forwardOf = ({ type }: CalicoFrontEnd): Forward => (type === "NodePort" ? NODE_PORT : EXTERNAL_ADDRESS);

/** Only `explain` shows the text, and it follows one address at a time. */
export function describeEntry({ family, protocol, port, type }: CalicoFrontEnd, { destination }: Flow): string {
  const address = formatAddress({ family, value: destination[0]?.[0] ?? 0n });
  const key = `${family === 6 ? `[${address}]` : address}:${port}/${protocol}`;
  return `the ${type === "NodePort" ? "NodePort " : ""}entry ${key} in Calico's map cali_v${family}_nat_fe3`;
}

function admitted(flow: Flow, { sources, family }: CalicoFrontEnd, entry: string, exits: StageExits): Flow[] {
  if (sources === undefined) return [flow];
  const [inside, outside]: [Flow[], Flow[]] = [[], []];
  splitByValue(flow, "source", addressSet(sources)[family], inside, outside);
  for (const part of outside)
    exits.refuse(part, `${entry} admits ${sources.length > 0 ? `only ${sources.join(", ")}` : "nobody"}`);
  return inside;
}

/** Each part with whether it must keep to local backends. The external policy is for strangers, the internal for the cluster. */
function byTrafficPolicy(flow: Flow, frontEnd: CalicoFrontEnd, cluster: AddressSet): [Flow, boolean][] {
  const { externalLocal = false, internalLocal = false, family } = frontEnd;
  if (externalLocal === internalLocal) return [[flow, externalLocal]];
  const [members, strangers]: [Flow[], Flow[]] = [[], []];
  splitByValue(flow, "source", cluster[family], members, strangers);
  return [
    ...members.map((part): [Flow, boolean] => [part, internalLocal]),
    ...strangers.map((part): [Flow, boolean] => [part, externalLocal]),
  ];
}

function deadEnd({ type, internalLocal }: CalicoFrontEnd, { place }: CalicoBackend): string | undefined {
  if (place === "outside") return "its backend is outside the cluster, where Calico forwards no neighbour's packet";
  if (place === "remote" && type === "NodePort" && internalLocal)
    return "its backend's node has no entry for the packet, as the internal traffic policy is Local";
  return undefined;
}

/** The packets once for each backend that they may go to. Those that go to none are ended here. */
export function toBackends(
  flow: Flow,
  frontEnd: CalicoFrontEnd,
  cluster: AddressSet,
  exits: StageExits,
): [Flow, CalicoBackend][] {
  const [entry, forward] = [describeEntry(frontEnd, flow), forwardOf(frontEnd)];
  const sent: [Flow, CalicoBackend][] = [];
  for (const allowed of admitted(translated(flow, forward), frontEnd, entry, exits)) {
    for (const [part, isLocalOnly] of byTrafficPolicy(allowed, frontEnd, cluster)) {
      const backends = frontEnd.backends.filter(({ local }) => local || !isLocalOnly);
      if (frontEnd.unsettled) exits.undecided(part, `a backend that ${entry} counts and the maps do not hold`, forward);
      else if (backends.length === 0)
        exits.refuse(part, `${entry} has no backend${isLocalOnly ? " on this node" : ""}`);
      for (const backend of backends) {
        const taken = translated(
          exits.note(part, `${entry} takes it`),
          forward,
          parseAddress(backend.address)?.value,
          BigInt(backend.port),
        );
        const why = deadEnd(frontEnd, backend);
        if (why === undefined) sent.push([taken, backend]);
        else exits.refuse(taken, why);
      }
    }
  }
  return sent;
}
