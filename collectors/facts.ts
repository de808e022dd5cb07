import * as z from "zod";
import { COLLECTOR_STATUSES } from "./collector.ts";
import { platformSchema } from "./node/facts.ts";
import type { NodeIdentity } from "./node/identity.ts";
import type { Registration } from "./registration.ts";
import { ALL_COLLECTORS, type CollectorName, type Parts } from "./registry.ts";

export const collectorStateSchema = z.object({
  // Any name is taken: a later release's collector that failed still makes its file incomplete.
  name: z.string().regex(/^[a-z][a-z0-9-]*$/) as z.ZodType<CollectorName>,
  status: z.enum(COLLECTOR_STATUSES),
  detail: z.string().optional(),
});

export type CollectorState = z.infer<typeof collectorStateSchema>;

/** All that is known of a node. A part is missing when its collector read nothing; `collectors` says why. */
export type Facts = { collectedAt: string; node: NodeIdentity; collectors: CollectorState[] } & Parts;

/** Some JSON tools write a date again in the local time zone. */
const instant = z.iso
  .datetime({ offset: true })
  .transform((text) => (text.endsWith("Z") ? text : new Date(text).toISOString().replace(".000Z", "Z")));

export async function loadFactsSchema(collectors: readonly Registration[] = ALL_COLLECTORS): Promise<z.ZodType<Facts>> {
  const parts = await Promise.all(
    collectors.map(async ({ name, schema }) => [name, (await schema()).optional()] as const),
  );
  return z.object({
    collectedAt: instant,
    node: z.object({ name: z.string(), os: z.string(), kernel: z.string(), platform: platformSchema.optional() }),
    collectors: z.array(collectorStateSchema),
    ...Object.fromEntries(parts),
  });
}
