import type { Family } from "../../lib/ip/address.ts";
import type { ProxyMode } from "../planes/plane.ts";
import type { Coverage } from "../report/coverage.ts";
import type { Port } from "../report/model.ts";
import type { Reachability } from "./reachability.ts";

/** What the rules need to know of a port, beyond what the report shows. */
export interface PortInsight {
  /** The families in which it is a wildcard. */
  readonly wildcardFamilies: readonly Family[];
  /** A socket whose holder could not be found or read. */
  readonly ownerUnknown: boolean;
  /** A socket in a container that has an address on an external link. */
  readonly isInContainer?: true;
  /** The pod that holds the socket, as its cgroup names it. */
  readonly podUid?: string;
  /** Where a forward sends its packets. */
  readonly targets: readonly { readonly address: string; readonly port: number }[];
  /** For a NodePort with no `targets`, as when its pods are down: the port of its Service. */
  readonly servicePort?: number;
  /** External addresses on which a forward answers although the input rules would refuse that port. */
  readonly pastFirewall: readonly string[];
  /** For a socket: the addresses on which a NodePort takes its packets. */
  readonly takenOver: readonly string[];
}

/** A port before it is judged. */
export interface ExposedPort extends Omit<Port, "expected" | "approval"> {
  readonly insight: PortInsight;
}

/** Where the proxy takes NodePorts, as the kernel shows it. */
export interface ObservedScope {
  readonly mode?: ProxyMode | undefined;
  /** The families that it has rules for. */
  readonly families: readonly Family[];
  /** The families in which its NodePorts are not limited to named addresses. */
  readonly wildcardFamilies: readonly Family[];
  /** The node's addresses on which it takes NodePorts, firewalled or not. IPVS shows none until there is a NodePort. */
  readonly addresses: readonly string[];
}

/** What serves Services here. Nothing after the walk works that out again. */
export interface ServingProxy {
  /** `kube-proxy`, unless one of `DATA_PLANES` does. */
  readonly name: string;
  /** It is a data plane whose own tables were read. Those of one that was not are inferred from the API. */
  readonly isPlaneRead: boolean;
  /** Undefined where the kernel shows no proxy. */
  readonly scope: ObservedScope | undefined;
}

/** The tool to write a fix for: the front end whose rules are loaded, else the rule dialect in use. */
export type Firewall = "ufw" | "firewalld" | "iptables" | "iptables-legacy" | "nftables" | "none";

export interface ExposedNode {
  /** Sorted by protocol, port, kind and owner. */
  readonly ports: readonly ExposedPort[];
  readonly proxy: ServingProxy;
  readonly firewall: Firewall;
  readonly openings?: Reachability["openings"];
  readonly coverage: Coverage;
  readonly reachability: Reachability;
}
