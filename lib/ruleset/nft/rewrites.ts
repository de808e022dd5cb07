// The `… set …` statements, which nft's JSON calls `mangle`.
import { only } from "../../ip/ranges.ts";
import { assign, field, select, unknownCondition, varying } from "../build.ts";
import {
  CHANGED_SEGMENT_SIZE,
  IS_PROTOCOL,
  LABELS,
  PRIORITY,
  SEGMENT_SIZE,
  SOME_LABEL,
  ZONE,
} from "../first-packet.ts";
import type { Action } from "../model.ts";
import { STATE, Unsupported } from "../values.ts";
import { requireValue, valueOrUnknown } from "./expressions.ts";
import { asObject, type JsonObject, tagged } from "./json.ts";
import { headerField } from "./keys.ts";
import { printNft } from "./print.ts";
import type { GuardScope } from "./scope.ts";

/** Writing these does not change where the packet goes, and no rule's verdict is settled by their old value. */
const HARMLESS = new Set([
  ...["dscp", "ecn", "id", "ttl"].map((name) => `ip ${name}`),
  ...["dscp", "ecn", "flowlabel", "hoplimit"].map((name) => `ip6 ${name}`),
  ...["tcp window", "udp checksum", "ether saddr", "ether daddr"],
  ...["meta nftrace", "meta secmark", "ct event", "ct secmark"],
]);

/** Some kernels refuse these writes at the IP hooks, and end the rule. */
const MAY_BE_REFUSED = new Set(["ip6 ecn", "ip6 flowlabel", "ether saddr", "ether daddr"]);

/** Throws for a rewrite of an address, a port or the like, which sends the packet where no connection entry says. */
export function rewriteOf({ key, value }: JsonObject, scope: GuardScope): Action | undefined {
  const [kind, body] = tagged(key);
  const name = printNft(key);
  if (name === "meta mark" || name === "ct mark")
    return {
      kind: "set",
      field: kind === "ct" ? "connectionMark" : "mark",
      value: valueOrUnknown(value, scope, "number"),
    };
  if (kind === "payload") headerField(asObject(body), scope);
  if (kind === "tcp option") scope.guards.push(IS_PROTOCOL.tcp);
  requireValue(value, scope);
  const isFrame = name.startsWith("ether ") && ["bridge", "netdev"].includes(scope.table.family);
  if (MAY_BE_REFUSED.has(name) && !isFrame)
    scope.guards.push(unknownCondition(`whether this kernel lets a rule set ${name}`));
  if (kind === "tcp option")
    return asObject(body).name === "maxseg" ? assign(SEGMENT_SIZE, CHANGED_SEGMENT_SIZE) : undefined;
  if (HARMLESS.has(name) || (name === "meta pkttype" && value === "host")) return undefined;
  if (name === "meta priority") return assign(PRIORITY, valueOrUnknown(value, scope, "priority"));
  if (name === "ct label") return assign(LABELS, SOME_LABEL);
  if (!name.endsWith(" zone")) throw new Unsupported();
  // A zone can be chosen only before conntrack has seen the packet.
  const zone =
    name === "ct zone" ? valueOrUnknown(value, scope, "number") : varying("a zone that is set for one direction");
  return assign(ZONE, select(field("connectionState"), only(BigInt(STATE.invalid)), zone, ZONE));
}
