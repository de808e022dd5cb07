import type { ManifestObject } from "../model.ts";
import type { Metadata } from "../schemas.ts";

export function namesOf(metadata: Metadata, { defaultNamespace }: ManifestObject): { namespace: string; name: string } {
  return { namespace: metadata.namespace ?? defaultNamespace, name: metadata.name ?? metadata.generateName ?? "" };
}
