import type { Facts } from "../../collectors/facts.ts";
import { listed } from "../../lib/text.ts";
import { clientsOf, clientsText, createPeerFinder } from "../exposure/clients.ts";
import { sensitiveService } from "../policy/sensitive-services.ts";
import type { JudgedPort } from "../rules/rule.ts";
import { ownerPhrase } from "../rules/support/naming.ts";
import { answeringExternally, answersOn } from "../rules/support/reach.ts";
import { isSsh } from "../rules/support/ssh.ts";
import { awaitedAddresses } from "../rules/support/standby.ts";

const KIND_NOTES = {
  socket: "",
  nodeport: "",
  service: ", on a Service's external address",
  hostport: ", through a hostPort",
  docker: ", published by Docker",
  forward: ", forwarded by a rule",
};

/** Gives the note on who is connected to the ports of one entry, if anyone is. */
export type ClientNoter = (ports: readonly JudgedPort[]) => string[];

export function createClientNoter(facts: Facts): ClientNoter {
  const peersOf = createPeerFinder(facts);
  return (ports) => {
    const clients = clientsOf(ports.flatMap(peersOf), ports.every(isSsh));
    return clients.length === 0 ? [] : [`Connected now: ${clientsText(clients)}.`];
  };
}

/** What the reviewer of a port's entry should know. */
export function notesOn(port: JudgedPort, facts: Facts): string[] {
  const owner = ownerPhrase(port.owner);
  const reach = answeringExternally(port);
  const sensitive = reach.length > 0 ? sensitiveService(port) : undefined;
  const stock = port.approvals.misbound ?? port.approvals.allowedBy[0];
  const { lapsed } = port.approvals;
  const awaited = awaitedAddresses(port, facts);
  const where =
    reach.length > 0
      ? `${answersOn(reach)} (${port.exposure})`
      : awaited.length > 0
        ? `is bound to ${listed(awaited, 3)}, which the node does not hold now`
        : "answers on no external address";
  return [
    `${owner ?? "Unknown owner"}${KIND_NOTES[port.kind]}: ${where}.`,
    ...(sensitive
      ? [
          `CAUTION: it looks like ${sensitive.what}, which must never face a network. Until it is reviewed, this entry allows nothing.`,
        ]
      : []),
    ...(stock ? [`CAUTION: this is wider than ${stock.source} allows. ${stock.reason}.`] : []),
    ...(lapsed ? [`CAUTION: its approval at ${lapsed.source} expired on ${lapsed.expires}.`] : []),
  ];
}
