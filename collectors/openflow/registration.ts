import { network } from "../network/registration.ts";
import { defineCollector } from "../registration.ts";
import { createOpenflowCollector } from "./collector.ts";

export const openflow = defineCollector({
  name: "openflow",
  subject: "the flows of OVN-Kubernetes' gateway bridge",
  needs: [network],
  waits: true,
  schema: async () => (await import("./facts.ts")).openflowFactsSchema,
  open: ({ view }) => createOpenflowCollector(view.files),
});
