import type { IngressNginx, IngressObject, KubernetesFacts, Pod } from "../../../collectors/kubernetes/facts.ts";

export interface ServedIngress {
  readonly ingress: IngressObject;
  /** Never empty. */
  readonly controllers: readonly Pod[];
}

function serves(controller: IngressNginx | undefined, { namespace, className }: IngressObject): boolean {
  if (controller === undefined || (controller.watchedNamespace ?? namespace) !== namespace) return false;
  return className === undefined ? controller.servesClassless : className === controller.className;
}

/** The Ingresses that a controller on this node serves. */
export function servedIngresses({ ingresses = [], pods = [] }: KubernetesFacts = {}): ServedIngress[] {
  return ingresses
    .map((ingress) => ({ ingress, controllers: pods.filter((pod) => serves(pod.ingressNginx, ingress)) }))
    .filter(({ controllers }) => controllers.length > 0);
}
