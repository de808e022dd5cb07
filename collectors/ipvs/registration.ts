import { defineCollector } from "../registration.ts";
import { createIpvsCollector } from "./collector.ts";

export const ipvs = defineCollector({
  name: "ipvs",
  subject: "IPVS services",
  schema: async () => (await import("./facts.ts")).ipvsFactsSchema,
  open: ({ options }) => createIpvsCollector(options),
});
