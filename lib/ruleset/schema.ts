import * as z from "zod";
import { familySchema } from "../ip/schema.ts";
import type { NetfilterFacts } from "./facts.ts";
import { DIALECTS } from "./model.ts";
import { nftTableSchema } from "./nft/schema.ts";

const ipsetSchema = z.object({
  name: z.string(),
  parts: z.array(z.string()).min(1),
  family: familySchema,
  prefixLength: z.int().min(0).optional(),
  entries: z.array(z.string()),
  exceptions: z.array(z.string()),
});

export const netfilterFactsSchema: z.ZodType<NetfilterFacts> = z.object({
  tables: z.array(z.object({ dialect: z.enum(DIALECTS), ...nftTableSchema.shape })),
  ipsets: z.array(ipsetSchema),
});
