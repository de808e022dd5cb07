// What a data plane tells the audit. docs/architecture.md says how to add one.
import type { Facts } from "../../collectors/facts.ts";
import type { Zone } from "../../collectors/network/facts.ts";
import type { Family } from "../../lib/ip/address.ts";
import type { AddressSet } from "../../lib/ip/cidr.ts";
import type { Protocol } from "../../lib/ip/protocol.ts";
import type { Range } from "../../lib/ip/ranges.ts";
import type { Ruleset } from "../../lib/ruleset/model.ts";
import type { Gap, Owner, PortKind } from "../report/model.ts";
import type { Flow, Forward, RulePath } from "../walk/flow.ts";
import type { PlaneStages } from "../walk/plane-stages.ts";

/** kube-proxy's. No other proxy has one. */
export type ProxyMode = "iptables" | "nftables" | "ipvs";

/** Whose a forward is. It only labels a port; no verdict depends on it. */
export interface Claim {
  readonly kind: Exclude<PortKind, "socket">;
  readonly owner: Owner;
}

/** A NodePort that is listed whether or not it answers. */
export interface DeclaredNodePort {
  readonly family: Family;
  readonly protocol: Protocol;
  readonly port: number;
  readonly owner: Owner;
}

export interface OwnAddress {
  readonly address: string;
  readonly value: bigint;
  readonly zone: Zone;
}

/** Where one family's NodePorts are taken. */
export interface NodePortScope {
  readonly mode?: ProxyMode;
  /** They are not limited to named addresses. */
  readonly isWildcard: boolean;
  readonly addresses: readonly OwnAddress[];
}

/** Translated packets whose owner is sought. */
export interface ForwardedPackets {
  readonly flow: Flow;
  readonly family: Family;
  readonly protocol: Protocol;
  /** They were sent to an address of this node. */
  readonly isNodeAddress: boolean;
  /** Their port is a declared NodePort. */
  readonly isNodePort: boolean;
  readonly proxyMode: ProxyMode | undefined;
}

export interface Plane {
  /** Its name in `DATA_PLANES`, where it serves Services and was read, so that no port need be inferred from the API. */
  readonly serves?: string;
  readonly stages: PlaneStages;
  /** Whose one of its own forwards is. Undefined for another plane's. `cluster` is a ClusterIP, which is no port. */
  claimForward?(forward: Forward, packets: ForwardedPackets): Claim | "cluster" | undefined;
  /** The same for a netfilter rule, or a jump that led to one, that the plane wrote. Asked once for each rule. */
  claimRule?(path: RulePath): Claim | "cluster" | undefined;
  readonly nodePorts?: readonly DeclaredNodePort[];
  /** Undefined if it is not this family's proxy. `own` are the node's addresses in that family. */
  scope?(family: Family, own: readonly OwnAddress[], declared: readonly DeclaredNodePort[]): NodePortScope | undefined;
  /** ClusterIPs, to which no packet is followed. */
  readonly clusterAddresses?: AddressSet;
  /** Pod networks, which are not counted among the sources on an external interface. */
  readonly podNetworks?: AddressSet;
  /** The UDP ports for which a firewall of its own has a rule. */
  readonly udpRulePorts?: readonly Range[];
  /** What it could not see, and why. */
  readonly gaps?: readonly Gap[];
}

/**
 * Returns undefined on a node without the plane. The walk is repeated whenever a part of `facts` that was read here
 * changes, so read the plane's own part first, only what is needed after it, and nothing once this has returned.
 */
export type PlaneBuilder = (facts: Facts, ruleset: Ruleset) => Plane | undefined;
