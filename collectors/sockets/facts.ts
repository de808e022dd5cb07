import * as z from "zod";
import { addressSchema, portSchema, protocolSchema } from "../../lib/ip/schema.ts";

export const listenerSchema = z.object({
  protocol: protocolSchema,
  /** Canonical text. An IPv4-mapped address is given as IPv4. */
  address: addressSchema,
  port: portSchema,
  inode: z.number(),
  uid: z.number(),
  /** Only netlink tells this. A `::` socket without it is taken to answer on IPv4 too. */
  v6only: z.boolean().optional(),
  /** The index of the interface that the socket is bound to. */
  deviceIndex: z.number().optional(),
  /** The cgroup (version 2) in which the socket was made. Only netlink tells this. */
  cgroupId: z.number().optional(),
  /** Whether a UDP socket is set up as the kernel sets up a tunnel's. Only netlink tells this. */
  tunnelLike: z.boolean().optional(),
  /** IP_TRANSPARENT. Only netlink tells this, since Linux 5.10. */
  transparent: z.boolean().optional(),
});

export const socketFactsSchema = z.object({
  listeners: z.array(listenerSchema),
  /** `ip_local_port_range` */
  ephemeralPorts: z.tuple([portSchema, portSchema]),
  /** The UDP ports that came back after their owner's restart. Only a running agent adds these. */
  reboundUdpPorts: z.array(portSchema).optional(),
});

export type Listener = z.infer<typeof listenerSchema>;
export type SocketFacts = z.infer<typeof socketFactsSchema>;
