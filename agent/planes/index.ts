import type { Facts } from "../../collectors/facts.ts";
import type { Ruleset } from "../../lib/ruleset/model.ts";
import { calicoPlane } from "./calico/plane.ts";
import { ciliumPlane } from "./cilium/plane.ts";
import { ipvsPlane } from "./ipvs.ts";
import { kubeProxyPlane } from "./kube-proxy.ts";
import { ovnPlane } from "./ovn/plane.ts";
import type { Plane, PlaneBuilder } from "./plane.ts";

/** Where two have a stage at one point, or a scope for one family, the earlier comes first. */
export const PLANES: readonly PlaneBuilder[] = [kubeProxyPlane, ciliumPlane, calicoPlane, ipvsPlane, ovnPlane];

/** The data planes that this node runs. */
export function planesOf(facts: Facts, ruleset: Ruleset): Plane[] {
  return PLANES.flatMap((build) => build(facts, ruleset) ?? []);
}
