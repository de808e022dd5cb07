import { createCalicoReader } from "../bpf/calico/reader.ts";
import type { DataPlane } from "./plane.ts";

export const calico: DataPlane = {
  name: "calico",
  title: "Calico's eBPF data plane",
  program: "calico-node",
  seemsToServe: (hasInterface, hasMap) => hasMap(/^cali_v[46]_nat_fe/) || hasInterface("bpfin.cali"),
  // In its iptables and nftables modes, where a long name leaves only a hash in the chain's.
  policyOfChain: (firstRule) => /\bcali:.*?\b(\w*Policy [\w./-]+) (?:in|e)gress"/.exec(firstRule)?.[1],
  openMaps: createCalicoReader,
  inMaps: ({ calico: maps }) =>
    maps === undefined || maps.unrecognised !== undefined ? undefined : { serves: maps.devices.length > 0 },
};
