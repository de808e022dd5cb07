import type { V1Pod } from "@kubernetes/client-node";
import { addressesOf, protocolOf } from "../../../collectors/kubernetes/objects.ts";
import { podOf } from "../../../collectors/kubernetes/pods.ts";
import { FAMILIES, familyOf } from "../../../lib/ip/address.ts";
import { isWildcard } from "../../../lib/ip/well-known.ts";
import type { ManifestObject, Manifests } from "../model.ts";
import { type Metadata, namedSchema, podSpecSchema } from "../schemas.ts";
import { namesOf } from "./names.ts";

const IN_TEMPLATE = ["spec", "template", "spec"];

/** Where each kind of workload keeps its pod's spec, by API group and kind. */
export const POD_SPEC_PATHS: ReadonlyMap<string, readonly string[]> = new Map([
  ["/Pod", ["spec"]],
  ["/ReplicationController", IN_TEMPLATE],
  ["apps/Deployment", IN_TEMPLATE],
  ["apps/DaemonSet", IN_TEMPLATE],
  ["apps/StatefulSet", IN_TEMPLATE],
  ["apps/ReplicaSet", IN_TEMPLATE],
  ["batch/Job", IN_TEMPLATE],
  ["batch/CronJob", ["spec", "jobTemplate", ...IN_TEMPLATE]],
  ["apps.openshift.io/DeploymentConfig", IN_TEMPLATE],
  ["argoproj.io/Rollout", IN_TEMPLATE],
  ["apps.kruise.io/CloneSet", IN_TEMPLATE],
  ["apps.kruise.io/DaemonSet", IN_TEMPLATE],
  ["apps.kruise.io/StatefulSet", IN_TEMPLATE],
]);

/** A pod's, as its controller would write it, so that the workload gets the name that the agent gives it. */
function podMetadata(metadata: Metadata, source: ManifestObject): object {
  const names = namesOf(metadata, source);
  if (source.kind === "Pod") return { ...metadata, ...names };
  const ownerReferences = [{ kind: source.kind, name: names.name, controller: true }];
  return { namespace: names.namespace, name: `${names.name}-*`, labels: metadata.labels, ownerReferences };
}

export function readWorkload(source: ManifestObject, path: readonly string[], into: Manifests): void {
  // A Rollout may borrow a Deployment's template, and a patch for kustomize may have none.
  if (source.at(path) === undefined) return;
  const spec = source.read(podSpecSchema, path);
  const { metadata } = source.read(namedSchema);
  const { status } = source.at([]) as V1Pod;
  const pod = podOf({
    metadata: podMetadata(metadata, source),
    spec: { ...spec, containers: spec.containers ?? [] },
    status: { phase: status?.phase },
  });
  if (pod === undefined) return;
  into.pods.push({ value: pod, place: source.placeOf([...path, "hostNetwork"]) });

  const placement = { nodeName: spec.nodeName, labels: spec.nodeSelector ?? {} };
  const { namespace, workload, hostNetwork } = pod;
  const owner = { pod: pod.name, namespace, workload };
  for (const key of ["containers", "initContainers"] as const) {
    for (const [position, { name, ports = [] }] of (spec[key] ?? []).entries()) {
      for (const [index, { protocol, containerPort, hostPort, hostIP }] of ports.entries()) {
        const port = hostNetwork ? containerPort : hostPort;
        if (!port) continue;
        const [address] = addressesOf([hostIP]);
        into.openings.push({
          kind: hostNetwork ? "socket" : "hostport",
          protocol: protocolOf(protocol),
          port,
          targetPort: hostNetwork ? undefined : containerPort,
          addresses: address === undefined || isWildcard(address) ? undefined : [address],
          families: address === undefined || hostNetwork ? FAMILIES : [familyOf(address)],
          owner: hostNetwork ? { ...owner, container: name } : owner,
          placement,
          place: source.placeOf([...path, key, position, "ports", index, hostNetwork ? "containerPort" : "hostPort"]),
        });
      }
    }
  }
}
