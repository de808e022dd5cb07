import { familyOf } from "../../lib/ip/address.ts";
import { listed } from "../../lib/text.ts";
import { setting } from "./fixes/steps.ts";
import type { JudgedPort, Problem, Rule } from "./rule.ts";
import { about, aroundPort, ownerPhrase } from "./support/naming.ts";
import { addressesOf, answeringExternally, anyIsKnown } from "./support/reach.ts";

export const forwardConflict: Rule = {
  name: "forward-conflict",
  severity: "warning",
  summary: "A hostPort or published port takes over a host process's port.",
  check: ({ groups, portsSharing }) =>
    groups
      .filter(({ kind }) => kind === "hostport" || kind === "docker")
      .flatMap((forward) =>
        portsSharing(forward)
          .filter(({ kind, ephemeral }) => kind === "socket" && !ephemeral)
          .flatMap((socket) => problemOf(socket, forward) ?? []),
      ),
};

function problemOf(socket: JudgedPort, forward: JudgedPort): Problem | undefined {
  const listensOn = (address: string): boolean =>
    socket.binds.includes(address) || socket.insight.wildcardFamilies.includes(familyOf(address));
  const stillAnswers = addressesOf(socket.reach.filter(({ verdict }) => verdict === "open"));
  const taken = answeringExternally(forward).filter(
    ({ address, local }) => local !== false && listensOn(address) && !stillAnswers.includes(address),
  );
  if (taken.length === 0) return undefined;
  const addresses = addressesOf(taken);
  const what = forward.kind === "hostport" ? "hostPort" : "published port";
  const owner = ownerPhrase(forward.owner);
  const taker = owner === undefined ? `a ${what}` : `the ${what} of ${owner}`;
  return {
    ...about(socket),
    concerns: [socket, forward],
    addresses,
    // An unread holder may be the runtime's own placeholder.
    certain: anyIsKnown(taken) && !socket.insight.ownerUnknown,
    message: aroundPort(
      "",
      socket,
      ` gets nothing that is sent to ${listed(addresses, 3)}, since ${taker} takes it first.`,
    ),
    fix: [
      setting(
        `Give ${owner === undefined ? `the ${what}` : taker} another number or an address of its own, or move the process to another port.`,
      ),
    ],
  };
}
