import { ipvs } from "../ipvs/registration.ts";
import { network } from "../network/registration.ts";
import { defineCollector } from "../registration.ts";
import { sockets } from "../sockets/registration.ts";

export const connections = defineCollector({
  name: "connections",
  subject: "who is connected, except in an audit or the agent",
  needs: [sockets, network, ipvs],
  schema: async () => (await import("./facts.ts")).connectionFactsSchema,
  open: ({ options, view }) => ({
    read: async (needed) => (await import("./collector.ts")).readClients(options, view, needed),
  }),
});
