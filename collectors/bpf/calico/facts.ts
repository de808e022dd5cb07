import * as z from "zod";
import { addressSchema, cidrSchema, familySchema, portSchema, protocolSchema } from "../../../lib/ip/schema.ts";

const backendSchema = z.object({
  address: addressSchema,
  port: portSchema,
  /** On this node's own network, in one of its pods, on another node, or where Felix knows no route. */
  place: z.enum(["host", "pod", "remote", "outside"]),
  /** It is among those that a Local traffic policy keeps to. */
  local: z.boolean(),
});

/** The entries of the NAT map that differ in nothing but their address. What can only be a ClusterIP is left out. */
const frontEndSchema = z.object({
  family: familySchema,
  addresses: z.array(addressSchema),
  protocol: protocolSchema,
  port: portSchema,
  /** `external` is an external IP that the node holds. Only the API tells which `unsorted` addresses are ClusterIPs. */
  type: z.enum(["NodePort", "external", "unsorted"]),
  externalLocal: z.literal(true).optional(),
  internalLocal: z.literal(true).optional(),
  /** Its packets are not translated. */
  excluded: z.literal(true).optional(),
  /** Any other source is dropped. */
  sources: z.array(cidrSchema).optional(),
  /** Those on this node, and one for each other place, since they all fare alike. */
  backends: z.array(backendSchema),
  /** It counts a backend that the maps do not hold. */
  unsettled: z.literal(true).optional(),
});

/** `dialled` is the destination before a Service's translation. */
const sideSchema = z.enum(["source", "destination", "dialled"]);
const negated = z.boolean();

const matchSchema = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("protocol"), name: z.string(), negated }),
  z.object({ kind: z.literal("networks"), side: sideSchema, cidrs: z.array(cidrSchema), negated }),
  z.object({ kind: z.literal("set"), side: sideSchema, id: z.string(), negated }),
  z.object({
    kind: z.literal("ports"),
    side: sideSchema,
    ports: z.array(z.tuple([portSchema, portSchema])),
    /** Named ports count too, whose numbers are not known. */
    orNamed: z.literal(true).optional(),
    negated,
  }),
  z.object({ kind: z.literal("unknown"), text: z.string() }),
]);

const tierSchema = z.object({
  /** Left out for the profiles, which come after the tiers. */
  name: z.string().optional(),
  rules: z.array(
    z.object({
      /** As in "rule 2 of GlobalNetworkPolicy nodeports". */
      title: z.string(),
      action: z.enum(["allow", "deny", "pass"]),
      matches: z.array(matchSchema),
    }),
  ),
  /** What becomes of a packet that no rule takes. Felix 3.29 does not say. */
  end: z.enum(["deny", "pass", "unknown"]),
});

const tiers = z.array(tierSchema);
const policySchema = z.union([
  /** A program in XDP has only `ordinary` tiers, which hold the doNotTrack policies. */
  z.object({ preDnat: tiers, forward: tiers, ordinary: tiers, pod: tiers }),
  /** There is a policy, and this clause says why it is not known. */
  z.object({ unread: z.string() }),
]);

/** One for each family that its programs serve. */
const deviceSchema = z.object({
  name: z.string(),
  family: familySchema,
  /** Left out where it has no HostEndpoint. */
  policy: policySchema.optional(),
  untracked: policySchema.optional(),
});

const podSchema = z.object({
  device: z.string(),
  family: familySchema,
  addresses: z.array(addressSchema),
  /** Left out where Felix writes no policy files at all. */
  policy: policySchema.optional(),
});

export const calicoFactsSchema = z.object({
  /** The node's uplinks and tunnels that carry its programs. */
  devices: z.array(deviceSchema),
  pods: z.array(podSchema),
  frontEnds: z.array(frontEndSchema),
  /** The addresses that Felix takes for this node's. */
  hostAddresses: z.array(addressSchema),
  /** The nodes and pods of the cluster. Empty unless some front end has a Local traffic policy. */
  clusterNetworks: z.array(cidrSchema),
  /** The inbound ones. */
  failsafes: z.array(z.object({ protocol: protocolSchema, port: portSchema, source: cidrSchema })),
  /** The sets that the policies name. One whose members have ports is left out. */
  sets: z.array(z.object({ id: z.string(), family: familySchema, cidrs: z.array(cidrSchema) })),
  /** The map whose layout is not known, with its sizes. Nothing but the names of `devices` was then read. */
  unrecognised: z.string().optional(),
});

export type CalicoBackend = z.infer<typeof backendSchema>;
export type CalicoFrontEnd = z.infer<typeof frontEndSchema>;
export type PolicyMatch = z.infer<typeof matchSchema>;
export type PolicyTier = z.infer<typeof tierSchema>;
export type CalicoPolicy = z.infer<typeof policySchema>;
export type CalicoDevice = z.infer<typeof deviceSchema>;
export type CalicoFacts = z.infer<typeof calicoFactsSchema>;
