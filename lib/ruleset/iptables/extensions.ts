// The `xt` statement: one of iptables' matches or targets, with its options.
import { unknownCondition } from "../build.ts";
import type { RuleStep } from "../model.ts";
import { isList, isObject, type Json } from "../nft/json.ts";
import { Unsupported } from "../values.ts";
import { basicMatch, matchSteps } from "./matches.ts";
import type { Option, ParseContext } from "./options.ts";
import { extensionTarget, unknownTarget } from "./targets.ts";

export type Extension = {
  /** `basic` is for the options that need no `-m`, such as `-s`, and has an empty name. */
  readonly type: "match" | "target" | "basic";
  readonly name: string;
  /** Left out where nothing could tell them. */
  readonly options?: readonly Option[] | undefined;
};

/** Their name says all that a verdict needs. */
const SELF_EXPLANATORY = new Set(
  "comment limit nfacct rt frag icmp icmp6 REJECT MASQUERADE NOTRACK LOG NFLOG TCPMSS CHECKSUM".split(" "),
);

function isOption(option: Json): boolean {
  const { name, values } = isObject(option) ? option : { name: undefined, values: undefined };
  return typeof name === "string" && isList(values) && values.every((value) => typeof value === "string");
}

/** Undefined for any other statement, and for one that a snapshot holds in a strange shape. */
export function extensionIn(statement: Json): Extension | undefined {
  const body = isObject(statement) ? statement.xt : undefined;
  if (!isObject(body) || typeof body.name !== "string") return undefined;
  const { options = [] } = body;
  return isList(options) && options.every(isOption) ? (body as Extension) : undefined;
}

function printOption({ name, negated, values, isQuoted }: Option): string {
  const written = isQuoted ? values.map((value) => `"${value.replace(/["'\\]/g, "\\$&")}"`) : values;
  return [...(negated ? ["!"] : []), name, ...written].join(" ");
}

/** As iptables-save does. */
export function printExtension({ type, name, options = [] }: Extension): string {
  const start = type === "basic" ? [] : [type === "match" ? "-m" : "-j", name];
  return [...start, ...options.map(printOption)].join(" ");
}

/** Only a rule's last statement can be a target, which is all that is known of an extension with no name. */
export function extensionSteps(statement: Json, isLast: boolean, context: ParseContext): readonly RuleStep[] {
  const extension = extensionIn(statement);
  if (extension === undefined) {
    const what = "an extension of iptables'";
    return [isLast ? { kind: "unknown", what, diverts: true, isUnread: true } : unknownCondition(what)];
  }
  const { type, name, options = [] } = extension;
  try {
    if (extension.options === undefined && !SELF_EXPLANATORY.has(name)) throw new Unsupported();
    if (type === "target") return extensionTarget(name, options, context);
    return type === "basic" ? basicMatch(options, context) : matchSteps(name, options, context);
  } catch (error) {
    if (!(error instanceof Unsupported)) throw error;
    return [type === "target" ? unknownTarget(name) : unknownCondition(`the match ${printExtension(extension)}`)];
  }
}
