import { defineCollector } from "../registration.ts";
import { createSocketCollector } from "./collector.ts";

export const sockets = defineCollector({
  name: "sockets",
  subject: "listening sockets",
  schema: async () => (await import("./facts.ts")).socketFactsSchema,
  open: ({ options, view }) => createSocketCollector(options, view),
});
