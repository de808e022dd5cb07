// Which Service one of ovnkube's flows or netfilter rules is for. Neither names it, so its port tells.
import type { Service } from "../../../collectors/kubernetes/facts.ts";
import { parseAddress } from "../../../lib/ip/address.ts";
import { PROTOCOL_NUMBERS } from "../../../lib/ip/protocol.ts";
import { NOTHING, type Ranges, soleMember } from "../../../lib/ip/ranges.ts";
import type { Owner } from "../../report/model.ts";
import { limitOf } from "../../walk/chain-index.ts";
import type { RulePath } from "../../walk/flow.ts";
import type { Claim } from "../plane.ts";
import type { FlowEntry } from "./flow-text.ts";

export interface Claims {
  /** Undefined for an entry that names no single port. The owner is empty if no Service has that port. */
  ofEntry(entry: FlowEntry, protocol: bigint): Claim | undefined;
  ofRule(path: RulePath): Claim | "cluster" | undefined;
}

export function claimsOf(services: readonly Service[]): Claims {
  const owners = new Map<string, Owner>();
  for (const { namespace, name, ports, externalAddresses } of services) {
    const owner = { namespace, service: name };
    for (const { protocol, port, nodePort } of ports) {
      const number = PROTOCOL_NUMBERS[protocol];
      if (nodePort !== undefined) owners.set(`${number} ${nodePort} undefined`, owner);
      for (const address of externalAddresses) owners.set(`${number} ${port} ${parseAddress(address)?.value}`, owner);
    }
  }

  function claim(protocol: bigint | undefined, port: bigint | string | undefined, address: bigint | undefined): Claim {
    return {
      kind: address === undefined ? "nodeport" : "service",
      owner: owners.get(`${protocol} ${port} ${address}`) ?? {},
    };
  }

  function claimByKeys(...keys: (Ranges | undefined)[]): Claim {
    const [port, protocol, address] = keys.map((ranges) => soleMember(ranges ?? NOTHING));
    return claim(protocol, port, address);
  }

  return {
    ofEntry({ matches }, protocol) {
      const port = matches.get("tp_dst");
      if (port === undefined || port.includes("/")) return undefined;
      return claim(protocol, port, parseAddress(matches.get("nw_dst") ?? matches.get("ipv6_dst") ?? "")?.value);
    },
    // Up to release 1.3 they are iptables chains, and after it nftables maps.
    ofRule({ chain, rule, map, element }) {
      const isNative = chain.table.name === "ovn-kubernetes";
      if (chain.name === (isNative ? "services-itp" : "OVN-KUBE-ITP")) return "cluster";
      if (isNative && element !== undefined && /^(nodeports|external-ips)-/.test(map ?? ""))
        return claimByKeys(...element.keys.toReversed());
      const isServiceChain = isNative ? /^services-etp-no-nodeport$/ : /^OVN-KUBE-(NODEPORT|EXTERNALIP|ETP)$/;
      if (rule === undefined || !isServiceChain.test(chain.name)) return undefined;
      return claimByKeys(limitOf(rule, "destinationPort"), limitOf(rule, "protocol"), limitOf(rule, "destination"));
    },
  };
}
