import * as z from "zod";
import { addressSchema, cidrSchema, familySchema, portSchema, protocolSchema } from "../../lib/ip/schema.ts";

const servicePortSchema = z.object({
  name: z.string().optional(),
  protocol: protocolSchema,
  port: portSchema,
  nodePort: portSchema.optional(),
});

const serviceSchema = z.object({
  namespace: z.string(),
  name: z.string(),
  clusterAddresses: z.array(addressSchema),
  /** External and load-balancer addresses. */
  externalAddresses: z.array(addressSchema),
  ports: z.array(servicePortSchema),
  /** Its `externalTrafficPolicy` is `Local`. */
  localOnly: z.literal(true).optional(),
  healthCheckNodePort: portSchema.optional(),
  /** The `portscope/scope` annotation, as written. */
  scopeAnnotation: z.string().optional(),
});

const nodeSchema = z.object({
  labels: z.record(z.string(), z.string()),
  internalAddresses: z.array(addressSchema),
  /** Left out when it has none. */
  externalAddresses: z.array(addressSchema).optional(),
  podCidrs: z.array(cidrSchema),
  /** Where OVN-Kubernetes serves NodePorts, from the annotation `k8s.ovn.org/host-cidrs`. */
  ovnAddresses: z.array(addressSchema).optional(),
});

/** What serves in one EndpointSlice. A backend that is not `ready` is terminating. One on another node has no address. */
const endpointsSchema = z.object({
  namespace: z.string(),
  service: z.string(),
  family: familySchema,
  ports: z.array(z.object({ name: z.string().optional(), protocol: protocolSchema, port: portSchema })),
  backends: z.array(z.object({ address: addressSchema.optional(), ready: z.boolean(), local: z.boolean() })),
});

/** The few settings that are taken from a controller's arguments. */
const ingressNginxSchema = z.object({
  sslPassthrough: z.boolean(),
  /** Where nginx listens while the controller takes the HTTPS port for passthrough. */
  sslProxyPort: portSchema,
  className: z.string(),
  servesClassless: z.boolean(),
  /** Left out when it serves every namespace. */
  watchedNamespace: z.string().optional(),
});

const podSchema = z.object({
  namespace: z.string(),
  name: z.string(),
  /** As its cgroup has it: for a static pod, the config hash. */
  uid: z.string(),
  workload: z.string(),
  /** Deployment, DaemonSet and so on. `Pod` for a bare or static one. */
  workloadKind: z.string(),
  hostNetwork: z.boolean(),
  addresses: z.array(addressSchema),
  /** Forwarded ports only: a hostNetwork pod has none. */
  hostPorts: z.array(z.object({ protocol: protocolSchema, port: portSchema, address: addressSchema.optional() })),
  ingressNginx: ingressNginxSchema.optional(),
});

/** What a pod with a network namespace of its own says that it listens on. */
const podSpecSchema = podSchema.pick({ namespace: true, name: true, uid: true, workload: true }).extend({
  ports: z.array(z.object({ protocol: protocolSchema, port: portSchema })),
});

const ingressSchema = z.object({
  namespace: z.string(),
  name: z.string(),
  className: z.string().optional(),
  sslPassthrough: z.boolean(),
  rules: z.array(z.object({ host: z.string().optional(), paths: z.array(z.string()) })),
  /** A Service's port goes by number or by name. */
  backends: z.array(z.object({ service: z.string(), port: z.union([portSchema, z.string()]) })),
});

const kubeProxySettingsSchema = z.object({
  /** Where they were read: a ConfigMap, a file or a process's flags, in words fit for a message. */
  source: z.string(),
  origin: z.enum(["configmap", "file", "flags", "k3s", "rke2", "microk8s"]).optional(),
  mode: z.string(),
  /** CIDRs, addresses and kube-proxy's own words. */
  nodePortAddresses: z.array(z.string()),
  localhostNodePorts: z.boolean().optional(),
  clusterCidrs: z.array(cidrSchema),
  /** Left out when it is a wildcard. It binds nothing, but stands in for the node's primary address. */
  bindAddress: addressSchema.optional(),
  /** Where its own two servers listen, as written. */
  metricsBindAddress: z.string().optional(),
  healthzBindAddress: z.string().optional(),
  /** A key or flag that looks meant for the NodePort scope, and that kube-proxy ignores. */
  ignoredKey: z.string().optional(),
  /** Why kube-proxy would refuse to start with these settings. */
  invalid: z.string().optional(),
  /** The running kube-proxy has no `--config`, so it does not read the ConfigMap. */
  unused: z.literal(true).optional(),
});

const ciliumConfigSchema = z.object({
  nodePortAddresses: z.array(cidrSchema),
  /** Names of interfaces. `+` at the end stands for anything, and `!` at the start leaves them out. */
  devices: z.array(z.string()),
});

/** A part that could not be read is left out; an empty list means that there are none. */
export const kubernetesFactsSchema = z.object({
  /** Those that have an address. */
  services: z.array(serviceSchema).optional(),
  node: nodeSchema.optional(),
  /** This node's unfinished pods that use the host's network or a hostPort, or that run ingress-nginx. */
  pods: z.array(podSchema).optional(),
  /** This node's unfinished pods that do not use the host's network. Read only with the `containers` collector. */
  podSpecs: z.array(podSpecSchema).optional(),
  /** Read only where an ingress-nginx controller runs. */
  ingresses: z.array(ingressSchema).optional(),
  /** Read only under OVN-Kubernetes, for Services with a NodePort or an external address. */
  endpoints: z.array(endpointsSchema).optional(),
  /** From kube-proxy's ConfigMap, else its config file or flags. */
  kubeProxy: kubeProxySettingsSchema.optional(),
  /** kube-proxy's minor version, from its image's tag, else the kubelet's: 34 for 1.34. */
  proxyVersion: z.number().optional(),
  /** From Cilium's ConfigMap. Read only where it serves NodePorts. */
  ciliumConfig: ciliumConfigSchema.optional(),
  /** The name of what seems to serve NodePorts here in place of kube-proxy. */
  dataPlane: z
    .string()
    .regex(/^[a-z][a-z0-9-]*$/)
    .optional(),
  /** It takes a port in TCP and UDP alike, as Cilium does up to 1.16. */
  ignoresProtocol: z.literal(true).optional(),
  /** While the API is away: when the oldest of its data was last known to be current. */
  staleSince: z.iso.datetime().optional(),
  /** Forwards, as `kind/protocol/port`, that have been without a Service or pod too briefly to be called stale. */
  unsettledForwards: z.array(z.string()).optional(),
});

export type Service = z.infer<typeof serviceSchema>;
export type Endpoints = z.infer<typeof endpointsSchema>;
export type ClusterNode = z.infer<typeof nodeSchema>;
export type IngressNginx = z.infer<typeof ingressNginxSchema>;
export type Pod = z.infer<typeof podSchema>;
export type PodSpec = z.infer<typeof podSpecSchema>;
export type IngressObject = z.infer<typeof ingressSchema>;
export type KubeProxySettings = z.infer<typeof kubeProxySettingsSchema>;
export type CiliumConfig = z.infer<typeof ciliumConfigSchema>;
export type KubernetesFacts = z.infer<typeof kubernetesFactsSchema>;
