import * as z from "zod";
import { familySchema } from "../ip/schema.ts";
import { DIALECTS } from "./model.ts";
import { nftTableSchema } from "./nft/schema.ts";

const ipsetSchema = z.object({
  name: z.string(),
  parts: z.array(z.string()).min(1).readonly(),
  family: familySchema,
  prefixLength: z.int().min(0).optional(),
  entries: z.array(z.string()).readonly(),
  exceptions: z.array(z.string()).readonly(),
});

export const netfilterFactsSchema = z.object({
  tables: z.array(z.object({ dialect: z.enum(DIALECTS), ...nftTableSchema.shape })).readonly(),
  ipsets: z.array(ipsetSchema).readonly(),
});
