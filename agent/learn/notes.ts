import { sensitiveService } from "../policy/sensitive-services.ts";
import type { JudgedPort } from "../rules/rule.ts";
import { ownerPhrase } from "../rules/support/naming.ts";
import { answeringExternally, answersOn } from "../rules/support/reach.ts";

const KIND_NOTES = {
  socket: "",
  nodeport: "",
  service: ", on a Service's external address",
  hostport: ", through a hostPort",
  docker: ", published by Docker",
  forward: ", forwarded by a rule",
};

/** What the reviewer of a port's entry should know. */
export function notesOn(port: JudgedPort): string[] {
  const owner = ownerPhrase(port.owner);
  const reach = answeringExternally(port);
  const sensitive = reach.length > 0 ? sensitiveService(port) : undefined;
  const stock = port.approvals.misbound ?? port.approvals.allowedBy[0];
  const { lapsed } = port.approvals;
  const where = port.ephemeral
    ? "its port is the kernel's choice, as a client's is"
    : reach.length > 0
      ? `${answersOn(reach)} (${port.exposure})`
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
