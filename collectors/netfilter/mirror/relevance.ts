// Which chains and sets can matter to the node's ports. All can, but for those that only serve a ClusterIP of
// kube-proxy's, which are nearly all of a large node's rules. A packet that came to one all the same would be in doubt.
import { type AddressSet, includesAddress } from "../../../lib/ip/cidr.ts";
import { commentOf } from "../../../lib/ruleset/iptables/print.ts";
import { asList, isObject, type Json } from "../../../lib/ruleset/nft/json.ts";
import type { NftRuleData } from "../../../lib/ruleset/nft/schema.ts";
import { ASKERS_SET, GENERATED_TABLE } from "../generated-table.ts";

const ENDPOINT_CHAIN = /^(KUBE-(SVC|SVL|SEP)-|(service|local|endpoint)-[A-Z2-7]{8}-)/;

/** A way into a chain. */
export interface Jump {
  readonly chain: string;
  /** Only packets for this address take it. */
  readonly clusterIp?: string | undefined;
}

/** Such a chain is read only if a jump that can matter leads to it. */
export function choosesEndpoint(chain: string): boolean {
  return ENDPOINT_CHAIN.test(chain);
}

export function canMatter({ clusterIp }: Jump, localAddresses: AddressSet): boolean {
  return clusterIp === undefined || includesAddress(localAddresses, clusterIp);
}

/** In iptables mode: `-A KUBE-SERVICES -d ADDRESS … --comment "… cluster IP"`. */
export function clusterIpOfRule(chain: string, rule: NftRuleData): string | undefined {
  if (chain !== "KUBE-SERVICES" || !commentOf(rule)?.endsWith(" cluster IP")) return undefined;
  for (const statement of rule.expr) {
    if (!isObject(statement) || !isObject(statement.match)) continue;
    const { op, left, right } = statement.match;
    const isDestination = isObject(left) && isObject(left.payload) && left.payload.field === "daddr";
    if (isDestination && op === "==" && typeof right === "string" && right[0] !== "@") return right;
  }
  return undefined;
}

/** In nftables mode: the first part of a key of `service-ips`. */
export function clusterIpOfElement(table: string, set: string, key: Json | undefined): string | undefined {
  const [address] = table === "kube-proxy" && set === "service-ips" && isObject(key) ? asList(key.concat) : [];
  return typeof address === "string" ? address : undefined;
}

/**
 * These change with every client, and are not read. Session affinity only chooses among a Service's endpoints, and the
 * generated table's set only lets answers in, as conntrack does.
 */
export function isSetOfClients(table: string, set: string): boolean {
  return (table === "kube-proxy" && set.startsWith("affinity-")) || (table === GENERATED_TABLE && set === ASKERS_SET);
}
