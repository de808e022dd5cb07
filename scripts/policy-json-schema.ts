import * as z from "zod";
import { policySchema } from "../agent/policy/schema.ts";

/** For editors: schemas/policy.schema.json. */
export function policyJsonSchema(ruleNames: readonly string[]): object {
  return z.toJSONSchema(policySchema(ruleNames), {
    io: "input",
    target: "draft-7",
    override({ jsonSchema }) {
      if (jsonSchema.type !== "array") return;
      // A single value may stand for a list of one.
      const { type, items, minItems } = jsonSchema;
      Object.assign(jsonSchema, { type: undefined, items: undefined, minItems: undefined });
      jsonSchema.anyOf = [{ type, items, minItems }, items as z.core.JSONSchema.BaseSchema];
    },
  });
}
