import * as z from "zod";
import { addressSchema, portSchema, protocolSchema } from "../../lib/ip/schema.ts";

/** Who holds a socket: of several processes, the oldest that is not init. */
export const holderSchema = z.object({
  kernel: z.literal(true).optional(),
  /** Known by its address or by the node's system, and held from outside the node's pid namespace, so it has no pid. */
  outside: z.literal(true).optional(),
  pid: z.number().optional(),
  /** Clock ticks since boot, to choose the oldest of a daemon's workers. */
  startTime: z.number().optional(),
  fd: z.number().optional(),
  process: z.string().optional(),
  exe: z.string().optional(),
  user: z.string().optional(),
  unit: z.string().optional(),
  /** The container's name where the host's files give one, else the first 12 digits of its id. */
  container: z.string().optional(),
  /** As in the cgroup, with dashes. For a static pod, its config hash. */
  podUid: z.string().optional(),
  pod: z.string().optional(),
  namespace: z.string().optional(),
  /** Without the API: the pod's name, less what its controller or the kubelet added. */
  workload: z.string().optional(),
});

const dockerContainerSchema = z.object({
  name: z.string(),
  addresses: z.array(addressSchema),
  published: z.array(z.object({ protocol: protocolSchema, port: portSchema, address: addressSchema })),
});

export const ownerFactsSchema = z.object({
  /** By socket inode. A socket that is missing here has an unknown owner. */
  holders: z.record(z.string(), holderSchema),
  /** Running containers that publish a port. */
  dockerContainers: z.array(dockerContainerSchema),
});

export type Holder = z.infer<typeof holderSchema>;
export type DockerContainer = z.infer<typeof dockerContainerSchema>;
export type OwnerFacts = z.infer<typeof ownerFactsSchema>;
