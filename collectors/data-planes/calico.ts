import type { DataPlane } from "./plane.ts";

export const calico: DataPlane = {
  name: "calico",
  title: "Calico's eBPF data plane",
  program: "calico-node",
  seemsToServe: (hasInterface, hasMap) => hasMap(/^cali_v[46]_nat_fe/) || hasInterface("bpfin.cali"),
};
