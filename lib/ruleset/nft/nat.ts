// The `dnat` and `snat` statements.
import { field, oneOf, sameHostIn } from "../build.ts";
import { IS_FAMILY } from "../first-packet.ts";
import type { Action, Destination } from "../model.ts";
import { constantRange, type NftValueType } from "./constants.ts";
import { CHANGED_ENTRY, expressionOf, mapOf, partsOf, valueOrUnknown } from "./expressions.ts";
import { asList, asObject, isObject, type Json, type JsonObject, tagged } from "./json.ts";
import type { GuardScope } from "./scope.ts";

function addressTypeOf({ family }: JsonObject, { table, guards }: GuardScope): NftValueType {
  if (family === "ip" || family === "ip6") guards.push(IS_FAMILY[family]);
  return (family ?? table.family) === "ip6" ? "ipv6" : "ipv4";
}

export function dnatOf(body: JsonObject, scope: GuardScope): Action {
  const type = addressTypeOf(body, scope);
  const port = body.port === undefined ? undefined : expressionOf(body.port, scope, "port").expression;
  const keepsHost = asList(body.flags).includes("netmap");
  const destinationOf = (data: Json | undefined): Destination => {
    const [address, ownPort] = partsOf(data);
    const range = constantRange(address, type);
    return {
      address: keepsHost ? sameHostIn(range, "destination") : oneOf(range),
      port: ownPort === undefined ? port : oneOf(constantRange(ownPort, "port")),
    };
  };
  if (body.addr === undefined) return { kind: "dnat", to: { port } };
  const [kind, inner] = isObject(body.addr) ? tagged(body.addr) : ["constant"];
  if (kind === "map")
    return { kind: "dnatMap", lookup: mapOf(asObject(inner), scope, destinationOf, { address: CHANGED_ENTRY }) };
  if (["constant", "range", "prefix", "concat"].includes(kind)) return { kind: "dnat", to: destinationOf(body.addr) };
  return { kind: "dnat", to: { address: expressionOf(body.addr, scope, type).expression, port } };
}

/** The new source port is left out: rules that come after source NAT seldom ask for it. */
export function snatOf(body: JsonObject, scope: GuardScope): Action {
  const type = addressTypeOf(body, scope);
  const address = body.addr === undefined ? field("source") : valueOrUnknown(partsOf(body.addr)[0], scope, type);
  return { kind: "snat", address };
}
