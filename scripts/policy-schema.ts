// Writes schemas/policy.schema.json. Run it with `npx tsx` after adding a rule, a profile or a key of the policy.
import { writeFileSync } from "node:fs";
import { RULE_NAMES } from "../agent/rules/index.ts";
import { policyJsonSchema } from "./policy-json-schema.ts";

const text = JSON.stringify(policyJsonSchema(RULE_NAMES), undefined, 2);
writeFileSync(new URL("../schemas/policy.schema.json", import.meta.url), `${text}\n`);
