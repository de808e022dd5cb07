// An open SSH session outlives the table's loading. What matters is whether its user could connect again.
import type { NetworkInterface } from "../../collectors/network/facts.ts";
import { routesWithin } from "../../collectors/network/route-blocks.ts";
import type { Connection } from "../../collectors/sockets/connections.ts";
import { type Address, formatAddress, parseAddress, unmapped } from "../../lib/ip/address.ts";
import { addressSet } from "../../lib/ip/cidr.ts";
import { contains, only, overlaps } from "../../lib/ip/ranges.ts";
import type { Reachability } from "../exposure/reachability.ts";
import { portName } from "../report/describe.ts";
import type { JudgedPort, RuleInput } from "../rules/rule.ts";
import { type PermitFinder, permittedSources } from "../rules/support/permits.ts";
import { CLIENT_PORTS } from "../walk/flow.ts";
import { prefixLengthOf } from "../walk/routing.ts";
import { hasSenders } from "../walk/source-classes.ts";
import type { Effect, Proof } from "./proof.ts";

/** sshd's `SSH_CONNECTION`: the client's address and port, then the server's. */
export function sessionNamedBy(variable: string | undefined): Connection[] {
  const [peer, , address, port] = (variable ?? "").trim().split(/\s+/);
  const [from, to] = [peer, address].map((text = "") => parseAddress(text.replace(/%.*/, "")));
  if (from === undefined || to === undefined || !/^\d{1,5}$/.test(port ?? "")) return [];
  return [{ address: formatAddress(unmapped(to)), port: Number(port), peer: formatAddress(unmapped(from)) }];
}

/** Those that the most specific routes to `peer` lead out of. For a link-local peer, that is every link. */
function interfacesToward({ family, value }: Address, { topology: { network } }: Reachability): NetworkInterface[] {
  const packed = (network.routeBlocks ?? []).flatMap((block) =>
    block.family === family ? routesWithin(block, only(value)) : [],
  );
  const routes = [...network.routes, ...packed].filter(
    (route) =>
      route.family === family &&
      (route.type === "unicast" || route.type === "local") &&
      contains(addressSet([route.destination])[family], value),
  );
  const longest = Math.max(...routes.map(prefixLengthOf));
  const best = routes.filter((route) => prefixLengthOf(route) === longest);
  if (best.some(({ type }) => type === "local")) return [];
  return network.interfaces.filter(
    ({ name }) => best.length === 0 || best.some((route) => route.interfaces.includes(name)),
  );
}

/** Directly, or by a port that is redirected to it. */
function canConnect({ byInterface }: Reachability, device: string, peer: Address, to: Address, port: bigint): boolean {
  return byInterface.some(
    ({ ingress, protocol, outcomes }) =>
      protocol === "tcp" &&
      ingress.device === device &&
      ingress.family === peer.family &&
      outcomes.some(
        (outcome) =>
          outcome.fate === "local" &&
          !outcome.isForeign &&
          contains(outcome.source, peer.value) &&
          hasSenders({ source: only(peer.value), among: outcome.among }) &&
          overlaps(outcome.sourcePort, CLIENT_PORTS) &&
          (outcome.toPort === undefined ? contains(outcome.port, port) : outcome.toPort === port) &&
          (outcome.toAddress === undefined ? contains(outcome.destination, to.value) : outcome.toAddress === to.value),
      ),
  );
}

interface FirewallProposal {
  readonly input: RuleInput;
  readonly permitsOf: PermitFinder;
  readonly after: Reachability;
  readonly proof: Proof;
}

const TUNNEL_KINDS = ["tun", "ovpn", "ovpn-dco", "xfrm", "vti", "vti6", "ppp"];
const VPN_PROGRAM =
  /^(openvpn|tailscaled|wireguard-go|boringtun|zerotier|nebula|tincd|netbird|ocserv|openconnect|charon|pluto|xl2tpd)/;

/** The ports on which the packets of a tunnel may arrive. Nothing tells which process holds a `tun` device. */
function carriersOf({ kind = "", tunnelPort }: NetworkInterface, ports: readonly JudgedPort[]): JudgedPort[] {
  const sockets = ports.filter((port) => port.kind === "socket");
  const udp = sockets.filter(({ protocol }) => protocol === "udp");
  if (tunnelPort !== undefined) return udp.filter(({ port }) => port === tunnelPort);
  if (kind === "wireguard") return udp.filter(({ owner }) => owner.kernel);
  if (!TUNNEL_KINDS.includes(kind)) return [];
  const ofVpns = sockets.filter(({ owner }) => VPN_PROGRAM.test(owner.process ?? ""));
  // A VPN's client needs no port let in. Where no program is known, any server may be the tunnel's.
  return (ofVpns.length > 0 ? ofVpns : udp).filter(({ ephemeral }) => !ephemeral);
}

function isAmong(effects: readonly Effect[], { protocol, port, kind }: JudgedPort): boolean {
  return effects.some((effect) => effect.protocol === protocol && effect.port === port && effect.kind === kind);
}

function lockout(session: Connection, { input, permitsOf, after, proof }: FirewallProposal): string | undefined {
  const { reachability: before, ports, scopes } = input;
  const [peer, to] = [parseAddress(session.peer), parseAddress(session.address)];
  const place = ports
    .filter(({ protocol, kind, port }) => protocol === "tcp" && kind === "socket" && port === session.port)
    .flatMap((port) => port.reach.map((reach) => ({ port, reach })))
    .find(({ reach }) => reach.address === session.address);
  if (peer === undefined || to === undefined || place === undefined) return undefined;
  const links = interfacesToward(peer, before).filter(({ zone }) => zone === "external");
  const lead = `${session.peer} is connected to ${session.address} port ${session.port}`;

  const couldConnect = links.filter(({ name }) => canConnect(before, name, peer, to, BigInt(session.port)));
  // Behind port knocking no walk finds a way in, so there the policy has to name the client.
  const isShutOut =
    couldConnect.length > 0
      ? couldConnect.some(({ name }) => !canConnect(after, name, peer, to, BigInt(session.port)))
      : links.length > 0 && !contains(permittedSources(permitsOf(place.port), place.reach, scopes), peer.value);
  if (isShutOut) return `${lead}, and could not connect again.`;

  const [cut] = links.flatMap((link) =>
    carriersOf(link, ports)
      .filter((port) => isAmong(proof.closes, port) && !isAmong(proof.keeps, port))
      .map(
        (port) => `${lead} through ${link.name}, and the table closes ${portName(port)}, which may be that tunnel's.`,
      ),
  );
  return cut;
}

/** Whether the table leaves no SSH server a way in from a neighbour, where there was one. */
export function closesAllSsh(servers: readonly JudgedPort[], { closes, keeps, remains }: Proof): boolean {
  const isListed = (effects: readonly Effect[]): boolean => servers.some((port) => isAmong(effects, port));
  return isListed(closes) && !isListed([...keeps, ...remains]);
}

/** A sentence for each client that the table would lock out. */
export function lockouts(sessions: readonly Connection[], change: FirewallProposal): string[] {
  const distinct = new Map(sessions.map((session) => [`${session.peer} ${session.address} ${session.port}`, session]));
  return [...distinct.values()].flatMap((session) => lockout(session, change) ?? []).sort();
}
