// What each `-j` extension does to the first packet of a connection.
import { ACCEPT, assign, constant, DROP, field, IS_TRACKED, oneOf, operation, varying } from "../build.ts";
import { CHANGED_SEGMENT_SIZE, PRIORITY, SEGMENT_SIZE, ZONE } from "../first-packet.ts";
import { changeList, LISTED } from "../lists.ts";
import type { Action, Destination, Expression, RuleStep } from "../model.ts";
import { numberOf, Unsupported } from "../values.ts";
import { listEntry } from "./ipset.ts";
import {
  ALL_MARK_BITS,
  addressRange,
  argument,
  findArgument,
  findOption,
  type Option,
  type ParseContext,
  portRange,
  valueAndMask,
} from "./options.ts";

/** They log, count or rewrite what no verdict depends on, and let the packet go on. */
const HARMLESS = new Set(
  "AUDIT CHECKSUM CONNSECMARK DSCP ECN HL IDLETIMER LED LOG NFLOG RATEEST SECMARK TEE TOS TRACE TTL ULOG".split(" "),
);
const DIVERTING = new Set(["DNAT", "REDIRECT", "NETMAP", "TPROXY", "DNPT"]);

export function unknownTarget(name: string): Action {
  return { kind: "unknown", what: `the ${name} target`, diverts: DIVERTING.has(name) };
}

function required(options: readonly Option[], name: string): string {
  const value = findArgument(options, name);
  if (value === undefined) throw new Unsupported(name);
  return value;
}

/** `(target & ~mask) ^ value` */
function rewritten(target: "mark" | "connectionMark", mask: bigint, value: Expression): Action {
  return {
    kind: "set",
    field: target,
    value: operation(operation(field(target), "&", constant(~mask & ALL_MARK_BITS)), "^", value),
  };
}

function setMark(target: "mark" | "connectionMark", options: readonly Option[]): Action {
  const { value, mask } = valueAndMask(required(options, "--set-xmark"));
  return rewritten(target, mask, constant(value));
}

function connectionMark(options: readonly Option[]): Action {
  if (options.some((option) => option.name.endsWith("-shift-mark"))) throw new Unsupported();
  if (findOption(options, "--set-xmark")) return setMark("connectionMark", options);
  const maskOf = (name: string): bigint => numberOf(findArgument(options, name) ?? `${ALL_MARK_BITS}`);
  const [packetMask, connectionMask] = [maskOf("--nfmask"), maskOf("--ctmask")];
  if (findOption(options, "--save-mark")) {
    return rewritten("connectionMark", connectionMask, operation(field("mark"), "&", constant(packetMask)));
  }
  return rewritten("mark", packetMask, operation(field("connectionMark"), "&", constant(connectionMask)));
}

/** `80`, `80-90`, or `80-90/1080`, which maps 1080 to 80, 1081 to 81 and so on. */
function portChoice(text: string): Expression {
  const [ports = "", base] = text.split("/");
  const range = portRange(ports, "-");
  if (base === undefined) return oneOf(range);
  const offset = operation(
    operation(field("destinationPort"), "+", constant(0x10000n - numberOf(base))),
    "&",
    constant(0xffff),
  );
  return operation(operation(offset, "%", constant(range[1] - range[0] + 1n)), "+", constant(range[0]));
}

/** `address[-address][:ports]`, with IPv6 addresses in brackets where ports follow. */
function destination(text: string): Destination {
  const hasPorts = text.includes("]:") || text.split(":").length === 2;
  const colon = hasPorts ? text.lastIndexOf(":") : text.length;
  const addresses = text.slice(0, colon).replace(/[[\]]/g, "");
  return {
    address: addresses === "" ? undefined : oneOf(addressRange(addresses)),
    port: hasPorts ? portChoice(text.slice(colon + 1)) : undefined,
  };
}

function setChanges(options: readonly Option[], context: ParseContext): Action[] {
  return options.flatMap((option): Action[] => {
    if (option.name === "--map-mark")
      return [{ kind: "set", field: "mark", value: varying("the mark that a set gives") }];
    if (option.name !== "--add-set" && option.name !== "--del-set") return [];
    const entry = listEntry(argument(option), argument(option, 1).split(","), context);
    return changeList(entry, option.name === "--add-set" ? LISTED.added : LISTED.removed);
  });
}

function connectionSettings(options: readonly Option[]): Action[] {
  return options.flatMap((option): Action[] => {
    if (option.name === "--notrack") return [{ kind: "notrack" }];
    if (!option.name.startsWith("--zone")) return [];
    const isPlain = option.name === "--zone" && argument(option) !== "mark";
    return [assign(ZONE, isPlain ? constant(numberOf(argument(option))) : varying("the zone that a rule set"))];
  });
}

/** Empty for a target that changes nothing. */
export function extensionTarget(name: string, options: readonly Option[], context: ParseContext): RuleStep[] {
  if (HARMLESS.has(name)) return [];
  // With no connection, even --restore-mark leaves the packet's mark alone.
  if (name === "CONNMARK") return [IS_TRACKED, connectionMark(options)];
  if (name === "SET") return setChanges(options, context);
  return name === "CT" ? connectionSettings(options) : [soleAction(name, options)];
}

function soleAction(name: string, options: readonly Option[]): Action {
  switch (name) {
    // SYNPROXY answers the handshake itself, and then hands the connection on.
    case "SYNPROXY":
    case "ACCEPT":
      return ACCEPT;
    case "DROP":
    case "REJECT":
      return DROP;
    case "RETURN":
      return { kind: "return" };
    case "MARK":
      return setMark("mark", options);
    case "HMARK":
      return { kind: "set", field: "mark", value: { kind: "unknown", what: "the HMARK target" } };
    case "NOTRACK":
      return { kind: "notrack" };
    case "CLASSIFY":
      return assign(PRIORITY, varying("the priority that a rule set"));
    case "TCPMSS":
      return assign(SEGMENT_SIZE, CHANGED_SEGMENT_SIZE);
    case "TCPOPTSTRIP":
      return assign(
        SEGMENT_SIZE,
        /\b(mss|2)\b/.test(findArgument(options, "--strip-options") ?? "") ? constant(0) : SEGMENT_SIZE,
      );
    case "DNAT":
      return { kind: "dnat", to: destination(required(options, "--to-destination")) };
    case "NETMAP":
      return { kind: "netmap", network: addressRange(required(options, "--to")) };
    case "REDIRECT": {
      const ports = findOption(options, "--to-ports");
      return { kind: "redirect", port: ports && portChoice(argument(ports)) };
    }
    case "SNAT":
      return { kind: "snat", address: destination(required(options, "--to-source")).address ?? field("source") };
    case "MASQUERADE":
      return { kind: "snat" };
    default:
      throw new Unsupported(name);
  }
}
