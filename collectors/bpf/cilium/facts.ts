import * as z from "zod";
import { addressSchema, cidrSchema, familySchema, portSchema, protocolSchema } from "../../../lib/ip/schema.ts";

const backendSchema = z.object({
  address: addressSchema,
  port: portSchema,
  /** On this node's own network, in one of its pods, or elsewhere. */
  place: z.enum(["host", "pod", "remote"]),
});

/** The entries of the service map that differ in nothing but their address. ClusterIPs are left out. */
const frontEndSchema = z.object({
  family: familySchema,
  /** 0.0.0.0 and :: stand for the node's own addresses, and only in socket load balancing. */
  addresses: z.array(addressSchema),
  /** Left out where the entry takes every protocol, as all do up to Cilium 1.16. */
  protocol: protocolSchema.optional(),
  /** 0 drops every port of the address that has no entry of its own. */
  port: portSchema,
  type: z.enum(["NodePort", "hostPort", "LoadBalancer", "externalIP", "local redirect"]),
  /** Whom it serves. A Service with a Local traffic policy has one entry for outsiders and one for the node. */
  serves: z.enum(["all", "outsiders", "node"]),
  /** Whether a packet from a neighbour may use it. */
  routable: z.boolean(),
  /** A hostPort whose hostIP is loopback. */
  loopback: z.literal(true).optional(),
  /** It has no backend, and its traffic policy is Local. */
  awaitsLocal: z.literal(true).optional(),
  /** The port of the Envoy listener that takes its connections. */
  proxyPort: portSchema.optional(),
  sources: z.object({ ranges: z.array(cidrSchema), deny: z.boolean() }).optional(),
  /** Those on this node, and the first of any others, since they all fare alike. */
  backends: z.array(backendSchema),
  /** It counts a backend that the maps do not hold. */
  unsettled: z.literal(true).optional(),
});

const hostFirewallSchema = z.object({
  /** False where Cilium's settings were not read, so that its policy may not be in force. */
  certain: z.boolean(),
  /** The node's addresses that it guards. */
  addresses: z.array(addressSchema),
  /** The ingress entries of the host's policy map. Identity 0 is any, and so is protocol 0. */
  rules: z.array(
    z.object({
      identity: z.number(),
      protocolNumber: z.number(),
      ports: z.tuple([portSchema, portSchema]),
      deny: z.boolean(),
      precedence: z.number(),
    }),
  ),
  /**
   * The ipcache, less the pods that the rules do not tell apart. The longest prefix gives a source's identity. From 1.20
   * on the rules for its `aggregate` apply too.
   */
  networks: z.array(z.object({ cidr: cidrSchema, identity: z.number(), aggregate: z.number().optional() })),
  /** In older snapshots: identities that the rules name, and whose addresses were not found. */
  unplaced: z.array(z.number()).optional(),
});

export const ciliumFactsSchema = z.object({
  /** The external interfaces that carry its program, with the families in which that looks Services up. */
  devices: z.array(z.object({ name: z.string(), families: z.array(familySchema) })),
  /** Whose connections it redirects as they are made. */
  socketLb: z.enum(["off", "node", "node and pods"]),
  /** Whether packets for a local pod pass through netfilter (`legacy`). Left out where that was not read. */
  hostRouting: z.enum(["legacy", "bpf"]).optional(),
  sctp: z.boolean(),
  /** A front end with no backend leaves its packets to the node, unless its traffic policy is Local. */
  passesUnserved: z.literal(true).optional(),
  /** Empty where it leaves NodePorts to kube-proxy. */
  frontEnds: z.array(frontEndSchema),
  /** Left out unless it refuses something. */
  hostFirewall: hostFirewallSchema.optional(),
  /** The map whose layout is not known, with its sizes. Nothing but `devices` was then read. */
  unrecognised: z.string().optional(),
});

export type CiliumBackend = z.infer<typeof backendSchema>;
export type FrontEnd = z.infer<typeof frontEndSchema>;
export type HostFirewall = z.infer<typeof hostFirewallSchema>;
export type CiliumFacts = z.infer<typeof ciliumFactsSchema>;
