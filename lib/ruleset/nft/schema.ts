// An nftables table as plain data. Statements and elements have the shape that libnftables-json(5) gives them.
import * as z from "zod";
import type { Json, JsonObject } from "./json.ts";

/** What reads a statement or an element checks its shape, so that a strange one is unknown and its table still opens. */
const treesSchema = z.array(z.unknown()) as z.ZodType<readonly Json[]>;

const ruleSchema = z.object({
  expr: treesSchema,
  comment: z.string().optional(),
  /** Only from a snapshot of format 1, where two tools each listed a part of the rule: how to print it. */
  text: z.string().optional(),
});

const chainSchema = z.object({
  name: z.string(),
  hook: z.string().optional(),
  prio: z.number().optional(),
  type: z.string().optional(),
  policy: z.string().optional(),
  dev: z.array(z.string()).readonly().optional(),
  rules: z.array(ruleSchema).readonly(),
});

/** A set or a map. `stmt` holds the limits that it gives to each element. */
const setSchema = z.object({
  name: z.string(),
  size: z.number().optional(),
  stmt: treesSchema.optional(),
  elem: treesSchema,
});

/** A named limit, quota or `ct count`, with the body that the statement of that kind has. */
const objectSchema = z.object({
  kind: z.string(),
  name: z.string(),
  body: z.record(z.string(), z.unknown()) as z.ZodType<JsonObject>,
});

export const nftTableSchema = z.object({
  family: z.string(),
  name: z.string(),
  chains: z.array(chainSchema).readonly(),
  sets: z.array(setSchema).readonly(),
  objects: z.array(objectSchema).readonly(),
});

export type NftRuleData = z.infer<typeof ruleSchema>;
export type NftChain = z.infer<typeof chainSchema>;
export type NftSet = z.infer<typeof setSchema>;
export type NftObject = z.infer<typeof objectSchema>;
export type NftTable = z.infer<typeof nftTableSchema>;
