import type { V1Ingress } from "@kubernetes/client-node";
import { ingressOf } from "../../../collectors/kubernetes/objects.ts";
import type { ManifestObject, Manifests } from "../model.ts";
import { ingressSchema } from "../schemas.ts";
import { namesOf } from "./names.ts";

export function readIngress(source: ManifestObject, into: Manifests): void {
  const { metadata, spec } = source.read(ingressSchema);
  const names = namesOf(metadata, source);
  const ingress = ingressOf({ metadata: { ...names, annotations: metadata.annotations }, spec } as V1Ingress);
  // The rule that passthrough would fail on: for a stray dash, the one that the dash starts.
  const { rules } = ingress;
  const unfit = [
    rules.findIndex(({ host }) => host?.startsWith("*")),
    rules.findIndex(({ host }) => host === undefined),
    rules.findIndex(({ paths }) => !paths.includes("/")),
  ].find((index) => index >= 0);
  const path = unfit === undefined ? ["metadata", "annotations"] : ["spec", "rules", unfit];
  into.ingresses.push({ value: ingress, place: source.placeOf(path) });
}
