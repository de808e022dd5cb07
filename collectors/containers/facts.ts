import * as z from "zod";
import { addressSchema } from "../../lib/ip/schema.ts";
import { holderSchema } from "../owners/facts.ts";
import { labelsSchema } from "../selinux/facts.ts";
import { listenerSchema } from "../sockets/facts.ts";

/** A socket with whoever holds it. Without a holder, none was found. */
const heldListenerSchema = listenerSchema.extend({
  holder: holderSchema.optional(),
  labels: labelsSchema.optional(),
});

const namespaceSchema = z.object({
  /** Its oldest process, or the oldest that a runtime started. */
  holder: holderSchema,
  /** But for loopback and link-local ones. */
  addresses: z.array(addressSchema),
  /** By address: the external link of the node that it is on, where the kernel tells. */
  uplinks: z.record(z.string(), z.string()).optional(),
  /** It has an address outside the container networks, and was seen to have no rule for what comes in. */
  unfiltered: z.literal(true).optional(),
  listeners: z.array(heldListenerSchema),
});

/** Every network namespace that a process is in, but for the node's own. */
export const containerFactsSchema = z.object({ namespaces: z.array(namespaceSchema) });

export type HeldListener = z.infer<typeof heldListenerSchema>;
export type NetworkNamespace = z.infer<typeof namespaceSchema>;
export type ContainerFacts = z.infer<typeof containerFactsSchema>;
