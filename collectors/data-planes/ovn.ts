import type { V1EndpointSlice } from "@kubernetes/client-node";
import { endpointsOf, ofExposedServices } from "../kubernetes/endpoints.ts";
import type { Endpoints } from "../kubernetes/facts.ts";
import { addressesOf } from "../kubernetes/objects.ts";
import { MANAGEMENT_PORT } from "../openflow/collector.ts";
import type { DataPlane } from "./plane.ts";

export const ovn: DataPlane<Endpoints> = {
  name: "ovn",
  title: "OVN-Kubernetes",
  program: "ovnkube",
  reservesPorts: true,
  needsApi: true,
  seemsToServe: (hasInterface) => hasInterface(MANAGEMENT_PORT),
  objects: (nodeName) => ({
    resource: "endpointslices.discovery.k8s.io",
    path: "/apis/discovery.k8s.io/v1/endpointslices",
    reduce: (slice) => endpointsOf(slice as V1EndpointSlice, nodeName),
  }),
  factsOf: (slices, services) => ({ endpoints: ofExposedServices(slices, services) }),
  // A JSON list of addresses, each with its prefix length.
  ofNode: ({ "k8s.ovn.org/host-cidrs": cidrs }) =>
    cidrs === undefined ? {} : { ovnAddresses: addressesOf(cidrs.split(/["/]/).filter((part) => /[.:]/.test(part))) },
};
