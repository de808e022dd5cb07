// The fields of Kubernetes objects that bear on a node's ports. The rest are not looked at.
import * as z from "zod";
import { optional } from "../../lib/input/optional.ts";
import { parseAddress } from "../../lib/ip/address.ts";
import { parseCidr } from "../../lib/ip/cidr.ts";

const text = z.preprocess(
  (value) => (typeof value === "number" || typeof value === "boolean" ? String(value) : value),
  z.string(),
);
const rendered = text.refine((value) => !/\{\{|\$\{/.test(value), "is a template that was never rendered");
const name = rendered.refine((value) => value.length <= 253, "is longer than a name may be");

const port = z.preprocess(
  (value) => (typeof value === "string" && /^\d+$/.test(value) ? Number(value) : value),
  z.int().min(0, "is not a port").max(65535, "is not a port"),
);
const portOrName = z.union([port, name]);
const protocol = optional(z.enum(["TCP", "UDP", "SCTP"]));
const address = text.refine((value) => parseAddress(value) !== undefined, "is not an IP address");
const cidr = text.transform((value) => value.trim()).refine((value) => parseCidr(value) !== undefined, "is not a CIDR");

/** kubectl reads YAML 1.1, in which `yes` and `on` are true. */
const flag = z.preprocess(
  (value) => (typeof value === "string" ? (z.stringbool().safeParse(value).data ?? value) : value),
  z.boolean(),
);

const list = <T extends z.ZodType>(item: T): z.ZodType<z.output<T>[] | undefined> => optional(z.array(item));
const textOrEmpty = optional(text).transform((value) => value ?? "");
const labels = optional(z.record(z.string(), textOrEmpty));

const metadata = z
  .object({
    name: optional(name),
    generateName: optional(name),
    namespace: optional(name),
    labels,
    annotations: labels,
    ownerReferences: list(z.object({ kind: text, name, controller: optional(flag) })),
  })
  .refine(({ name, generateName }) => (name ?? generateName) !== undefined, "has no name");

export const serviceSchema = z.object({
  metadata,
  spec: z.object({
    type: optional(z.enum(["ClusterIP", "NodePort", "LoadBalancer", "ExternalName"])),
    clusterIP: optional(text),
    ipFamilies: list(z.enum(["IPv4", "IPv6"])),
    ipFamilyPolicy: optional(z.enum(["SingleStack", "PreferDualStack", "RequireDualStack"])),
    ports: list(
      z.object({ name: optional(name), protocol, port, targetPort: optional(portOrName), nodePort: optional(port) }),
    ),
    externalIPs: list(address),
    loadBalancerIP: optional(address),
    loadBalancerSourceRanges: list(cidr),
    allocateLoadBalancerNodePorts: optional(flag),
    healthCheckNodePort: optional(port),
  }),
  status: optional(
    z.object({
      loadBalancer: optional(z.object({ ingress: list(z.object({ ip: optional(address), ipMode: optional(text) })) })),
    }),
  ),
});

const container = z.object({
  name,
  command: list(textOrEmpty),
  args: list(textOrEmpty),
  ports: list(z.object({ protocol, containerPort: port, hostPort: optional(port), hostIP: optional(address) })),
});

export const podSpecSchema = z.object({
  hostNetwork: optional(flag),
  nodeName: optional(name),
  nodeSelector: labels,
  containers: list(container),
  initContainers: list(container),
});

export const namedSchema = z.object({ metadata });

const backend = optional(
  z.object({
    service: optional(z.object({ name, port: optional(z.object({ number: optional(port), name: optional(name) })) })),
  }),
);

export const ingressSchema = z.object({
  metadata,
  spec: z.object({
    ingressClassName: optional(name),
    defaultBackend: backend,
    rules: list(
      z.object({
        host: optional(name),
        http: optional(z.object({ paths: z.array(z.object({ path: optional(text), backend })) })),
      }),
    ),
  }),
});

export const configMapSchema = z.object({ data: labels });

export type Metadata = z.output<typeof metadata>;
export type ServiceManifest = z.output<typeof serviceSchema>;
