import * as z from "zod";
import { addressSchema, portSchema, protocolSchema } from "../../lib/ip/schema.ts";

/** The connections that were made to one port on one address. */
const destinationSchema = z.object({
  protocol: protocolSchema,
  /** As the client asked for it, before any translation. */
  address: addressSchema,
  port: portSchema,
  /** True if they were translated, and false if a socket on this port took them. */
  forwarded: z.boolean(),
  /** Each source's address, and how many connections it holds. */
  sources: z.array(z.tuple([addressSchema, z.int().min(1)])),
});

export const connectionFactsSchema = z.object({ destinations: z.array(destinationSchema) });

export type ConnectedPort = z.infer<typeof destinationSchema>;
export type ConnectionFacts = z.infer<typeof connectionFactsSchema>;
