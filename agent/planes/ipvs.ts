// IPVS, as kube-proxy, kube-router and keepalived use it.

import type { Facts } from "../../collectors/facts.ts";
import type { IpvsFacts, VirtualService } from "../../collectors/ipvs/facts.ts";
import { SERVICE_DEVICES } from "../../collectors/network/link.ts";
import { FAMILIES, type Family, parseAddress } from "../../lib/ip/address.ts";
import { includesAddress } from "../../lib/ip/cidr.ts";
import { PROTOCOL_NUMBERS } from "../../lib/ip/protocol.ts";
import { only, soleMember } from "../../lib/ip/ranges.ts";
import { LINK_LOCAL } from "../../lib/ip/well-known.ts";
import { field } from "../../lib/ruleset/build.ts";
import { IPVS_METHOD, IPVS_METHODS } from "../../lib/ruleset/first-packet.ts";
import type { Element, Lookup, Ruleset } from "../../lib/ruleset/model.ts";
import { STATUS } from "../../lib/ruleset/values.ts";
import { lookUp } from "../walk/evaluate.ts";
import { ALL_PORTS, assigned, changed, type Flow, type Forward, type HookContext } from "../walk/flow.ts";
import { type PlaneStage, type StageExits, translated } from "../walk/plane-stages.ts";
import { ipvsServiceKeys } from "./kube-proxy.ts";
import type { DeclaredNodePort, NodePortScope, OwnAddress, Plane } from "./plane.ts";

const METHODS = new Map([
  ["Route", IPVS_METHODS.route],
  ["Tunnel", IPVS_METHODS.tunnel],
]);
const IPVS: Forward = { plane: "IPVS" };
/** In the input hook: after the filter chains, and just before source NAT. */
const PRIORITY = 99;

/** In the order in which the kernel asks: by mark, then by address and port. */
type VirtualServices = readonly Lookup<VirtualService>[];

function describeService({ selector }: VirtualService): string {
  if ("mark" in selector) return `the IPVS service for mark ${selector.mark}`;
  const host = selector.address.includes(":") ? `[${selector.address}]` : selector.address;
  return `the IPVS service ${selector.protocol} ${host}:${selector.port}`;
}

function virtualServicesOf(ipvs: IpvsFacts, family: Family): VirtualServices {
  const byMark: Element<VirtualService>[] = [];
  const byPort: Element<VirtualService>[] = [];
  const byAddress: Element<VirtualService>[] = [];
  for (const service of ipvs.services) {
    const { selector, servers } = service;
    const element = { value: service, text: () => describeService(service) };
    if ("mark" in selector) {
      if (servers.every(({ address }) => parseAddress(address)?.family === family))
        byMark.push({ ...element, keys: [only(BigInt(selector.mark))] });
      continue;
    }
    const address = parseAddress(selector.address);
    if (address?.family !== family) continue;
    // Port 0 takes every port that has no service of its own.
    const keys = [
      only(BigInt(PROTOCOL_NUMBERS[selector.protocol])),
      only(address.value),
      selector.port === 0 ? ALL_PORTS : only(BigInt(selector.port)),
    ];
    (selector.port === 0 ? byAddress : byPort).push({ ...element, keys });
  }
  return [
    { keys: [field("mark")], elements: byMark },
    { keys: [field("protocol"), field("destination"), field("destinationPort")], elements: [...byPort, ...byAddress] },
  ].filter(({ elements }) => elements.length > 0);
}

/** Gives each virtual service its packets, once for each server that takes connections, and passes the rest on. */
function balance(services: VirtualServices, flow: Flow, place: HookContext, exits: StageExits): readonly Flow[] {
  let rest = [flow];
  for (const lookup of services) {
    const untaken: Flow[] = [];
    for (const part of rest) {
      lookUp(lookup, part, place, (piece, element) => {
        if (element === undefined) {
          untaken.push(piece);
          return;
        }
        const taken = changed(translated(piece, IPVS), { status: piece.state.status | STATUS["dnat-done"] });
        const servers = element.value.servers.filter(({ weight }) => weight > 0);
        const toServer = ({ address, port, method }: (typeof servers)[number]): Flow =>
          exits.note(
            translated(
              assigned(taken, IPVS_METHOD.name, METHODS.get(method) ?? IPVS_METHODS.masquerade),
              IPVS,
              parseAddress(address)?.value,
              method === "Masq" && port > 0 ? BigInt(port) : undefined,
            ),
            `${element.text()} takes it`,
          );
        if (servers.length === 0) exits.refuse(taken, `${element.text()} has no server`);
        else exits.reroute(servers.map(toServer));
      });
    }
    rest = untaken;
  }
  return rest;
}

/** IPVS has a row for each address, so a scope is a wildcard when it leaves out none that it could have. */
function scopeOf(
  ipvs: IpvsFacts,
  family: Family,
  own: readonly OwnAddress[],
  declared: readonly DeclaredNodePort[],
): NodePortScope | undefined {
  const nodePorts = new Set(
    declared.filter((port) => port.family === family).map(({ protocol, port }) => `${protocol}/${port}`),
  );
  const selectors = ipvs.services.flatMap(({ selector }) =>
    "mark" in selector || parseAddress(selector.address)?.family !== family ? [] : [selector],
  );
  if (selectors.length === 0) return undefined;
  const taken = new Set(
    selectors.filter(({ protocol, port }) => nodePorts.has(`${protocol}/${port}`)).map(({ address }) => address),
  );
  const eligible = own.filter(({ address, zone }) => zone !== "loopback" && !includesAddress(LINK_LOCAL, address));
  const addresses = own.filter(({ address }) => taken.has(address));
  return {
    mode: "ipvs",
    isWildcard: addresses.length > 0 && eligible.every(({ address }) => taken.has(address)),
    addresses,
  };
}

export function ipvsPlane(facts: Facts, ruleset: Ruleset): Plane | undefined {
  const { ipvs } = facts;
  if (ipvs === undefined || ipvs.services.length === 0) return undefined;
  const services = { 4: virtualServicesOf(ipvs, 4), 6: virtualServicesOf(ipvs, 6) };
  const isProxy =
    ruleset.ipsets.has("KUBE-CLUSTER-IP") ||
    facts.network?.interfaces.some(({ name }) => SERVICE_DEVICES.includes(name));
  const external = new Set(
    FAMILIES.flatMap((family) => ipvsServiceKeys(ruleset, family)).map((keys) => keys.map(soleMember).join(" ")),
  );
  const stage: PlaneStage = (flow, place, exits) => balance(services[place.family], flow, place, exits);
  return {
    stages: { hooked: [{ hook: "input", priority: PRIORITY, stage }], size: ipvs.services.length },
    scope: (family, own, declared) => (isProxy ? scopeOf(ipvs, family, own, declared) : undefined),
    claimForward(forward, { flow, protocol, isNodeAddress, isNodePort, proxyMode }) {
      if (forward !== IPVS) return undefined;
      if (external.has(`${soleMember(flow.destination)} ${PROTOCOL_NUMBERS[protocol]} ${soleMember(flow.port)}`))
        return { kind: "service", owner: {} };
      if (isNodeAddress && isNodePort) return { kind: "nodeport", owner: {} };
      return { kind: proxyMode === "ipvs" && !isNodeAddress ? "service" : "forward", owner: {} };
    },
  };
}
