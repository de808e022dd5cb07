import * as z from "zod";
import { addressSchema, cidrSchema, portSchema, protocolSchema } from "../ip/schema.ts";

const serviceSchema = z.object({
  namespace: z.string(),
  name: z.string(),
  clusterAddresses: z.array(addressSchema),
  /** External and load-balancer addresses. */
  externalAddresses: z.array(addressSchema),
  ports: z.array(z.object({ protocol: protocolSchema, port: portSchema, nodePort: portSchema.optional() })),
  healthCheckNodePort: portSchema.optional(),
  /** The `portscope/scope` annotation, as written. */
  scopeAnnotation: z.string().optional(),
});

const nodeSchema = z.object({
  labels: z.record(z.string(), z.string()),
  internalAddresses: z.array(addressSchema),
  podCidrs: z.array(cidrSchema),
});

const kubeProxySettingsSchema = z.object({
  /** Where they were read: a ConfigMap, a file or a process's flags, in words fit for a message. */
  source: z.string(),
  mode: z.string(),
  nodePortAddresses: z.array(z.string()),
  localhostNodePorts: z.boolean().optional(),
  clusterCidrs: z.array(cidrSchema),
});

/** A part that could not be read is left out; an empty list means that there are none. */
export const kubernetesFactsSchema = z.object({
  services: z.array(serviceSchema).optional(),
  node: nodeSchema.optional(),
  /** From kube-proxy's ConfigMap, else its config file or flags. */
  kubeProxy: kubeProxySettingsSchema.optional(),
});

export type Service = z.infer<typeof serviceSchema>;
export type KubeProxySettings = z.infer<typeof kubeProxySettingsSchema>;
export type KubernetesFacts = z.infer<typeof kubernetesFactsSchema>;
