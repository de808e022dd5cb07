// Sends the packets of each interface and protocol through the kernel, and keeps the outcomes that concern a port.
import type { Family } from "../../lib/ip/address.ts";
import { PROTOCOL_NUMBERS, PROTOCOLS, type Protocol } from "../../lib/ip/protocol.ts";
import { only, type Ranges, rangesOf } from "../../lib/ip/ranges.ts";
import { memoized } from "../../lib/memoize.ts";
import { isKubeProxyChain } from "../planes/kube-proxy.ts";
import type { Claim } from "../planes/plane.ts";
import { ALL_PORTS, CLIENT_PORTS, type Flow, UNTOUCHED } from "../walk/flow.ts";
import type { Fate } from "../walk/hook.ts";
import type { Outcome, PacketSet } from "../walk/journey.ts";
import type { Kernel } from "../walk/kernel.ts";
import { sharingJourneys } from "../walk/shared-journeys.ts";
import { anySource, hasSenders } from "../walk/source-classes.ts";
import type { Attributor } from "./attribute/attribute.ts";
import { splitCatchAlls } from "./foreign.ts";
import { type Ingress, STAND_IN, type Topology } from "./topology.ts";

/** An outcome, less what only the walk needed. */
export interface PortOutcome
  extends Pick<Flow, "port" | "source" | "among" | "destination" | "sourcePort">,
    Pick<Flow["state"], "toAddress" | "toPort" | "doubt"> {
  readonly via: InterfaceOutcomes;
  readonly fate: Fate;
  /** Its destinations are not the node's addresses. */
  readonly isForeign: boolean;
  readonly claim: Claim | undefined;
  /** Equal for the outcomes that one rule or map element translated. */
  readonly translator: number;
}

/** What becomes of one protocol's packets on one interface. */
export interface InterfaceOutcomes {
  readonly ingress: Ingress;
  readonly protocol: Protocol;
  readonly outcomes: PortOutcome[];
  /** What the host's input rules would refuse, if nothing were forwarded. */
  readonly refusedByInput: Flow[];
}

export function packetSetOf(
  ingress: Ingress,
  protocol: Protocol,
  destination: Ranges,
  port: Ranges,
  sourcePort = CLIENT_PORTS,
): PacketSet {
  const { family, zone, device, plausibleSources: source } = ingress;
  const flow = { port, source, destination, sourcePort, state: UNTOUCHED };
  return {
    family,
    protocol: BigInt(PROTOCOL_NUMBERS[protocol]),
    device: zone === "loopback" ? undefined : device,
    flow,
    translates: true,
    keepsTrace: false,
  };
}

function record(
  via: InterfaceOutcomes,
  { flow, fate }: Outcome,
  isForeign: boolean,
  attribute: Attributor,
  translators: Map<unknown, number>,
): void {
  if (!hasSenders(flow)) return;
  const { port, source, among, destination, sourcePort, state } = flow;
  const { toAddress, toPort, doubt, translatedBy } = state;
  const claim = attribute(flow, via.ingress.family, via.protocol, !isForeign);
  const concernsPort = claim !== undefined || (fate === "local" && translatedBy === undefined);
  if (!concernsPort && doubt === undefined) return;
  // Each port of a data plane's is a translator of its own.
  const translator = translatedBy && "chain" in translatedBy ? (translatedBy.element ?? translatedBy.rule) : port;
  if (!translators.has(translator)) translators.set(translator, translators.size);
  via.outcomes.push({
    via,
    port,
    source,
    among,
    destination,
    sourcePort,
    fate: concernsPort ? fate : "refused",
    isForeign,
    toAddress,
    toPort,
    doubt,
    claim,
    translator: translators.get(translator) as number,
  });
}

function destinationsOf(ingresses: readonly Ingress[], protocol: Protocol): Ranges {
  const addresses = ingresses.flatMap(({ family, zone, direct, indirect, shared }) => [
    ...[...direct, ...indirect, ...(protocol === "udp" ? shared : [])].map(({ value }) => value),
    ...(zone === "loopback" ? [] : [STAND_IN[family]]),
  ]);
  return rangesOf([...[...new Set(addresses)].flatMap(only), ...ingresses.flatMap(({ prefixes }) => prefixes.flat())]);
}

export function outcomesByInterface(
  kernel: Kernel,
  topology: Topology,
  attribute: Attributor,
  sourcePorts = CLIENT_PORTS,
): InterfaceOutcomes[] {
  const travelOnce = sharingJourneys(kernel);
  const among = anySource();
  const travel = (packets: PacketSet): readonly Outcome[] =>
    travelOnce({ ...packets, flow: { ...packets.flow, among } });
  const translators = new Map<unknown, number>();

  // The same for every external interface, with the link-local addresses of them all, so that they can share a journey.
  const fromOutside = memoized((family: Family, protocol: Protocol) =>
    destinationsOf(
      topology.ingresses.filter((ingress) => ingress.zone === "external" && ingress.family === family),
      protocol,
    ),
  );

  function follow(ingress: Ingress, protocol: Protocol): InterfaceOutcomes {
    const { family, zone } = ingress;
    const own = zone === "external" ? fromOutside(family, protocol) : destinationsOf([ingress], protocol);
    const toNode = packetSetOf(ingress, protocol, own, ALL_PORTS, sourcePorts);
    const via: InterfaceOutcomes = { ingress, protocol, outcomes: [], refusedByInput: [] };
    for (const outcome of travel(toNode)) record(via, outcome, false, attribute, translators);
    if (zone !== "external") return via;

    const elsewhere = packetSetOf(ingress, protocol, topology.foreign[family], ALL_PORTS, sourcePorts);
    const isForeign = topology.localByRule[family].length === 0;
    for (const outcome of travel({ ...elsewhere, isForeign })) record(via, outcome, true, attribute, translators);
    if (!via.outcomes.some(({ fate }) => fate === "forwarded")) return via;
    // A data plane also takes packets past the rules that come before routing.
    const atDevice = [...kernel.switchStages(ingress.device), ...kernel.deviceStages("ingress", ingress.device)];
    const meetsPlane = atDevice.some(({ kind }) => kind === "plane");
    for (const { flow, fate, hook, cause } of travel({ ...toNode, translates: false, skips: isKubeProxyChain })) {
      const isPassed = hook === "input" || (meetsPlane && typeof cause === "object");
      if (fate === "refused" && isPassed && flow.state.doubt === undefined) via.refusedByInput.push(flow);
    }
    return via;
  }

  const all = topology.ingresses.flatMap((ingress) => PROTOCOLS.map((protocol) => follow(ingress, protocol)));
  splitCatchAlls(all, topology.localByRule);
  return all;
}
