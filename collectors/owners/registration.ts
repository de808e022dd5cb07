import { network } from "../network/registration.ts";
import { defineCollector } from "../registration.ts";
import { sockets } from "../sockets/registration.ts";
import { createOwnerCollector } from "./collector.ts";

export const owners = defineCollector({
  name: "owners",
  subject: "who holds each socket",
  needs: [sockets, network],
  schema: async () => (await import("./facts.ts")).ownerFactsSchema,
  open({ options, view, node }) {
    const collector = createOwnerCollector(view, node.name);
    return {
      async read({ sockets, network, recheck }) {
        const reading = await collector.read({
          listeners: sockets?.listeners ?? [],
          tunnelPorts: new Set(network?.interfaces.flatMap(({ up, tunnelPort }) => (up && tunnelPort) || [])),
          dropClosed: (inodes) => recheck("sockets", inodes)?.listeners ?? [],
        });
        if (sockets !== undefined || options.disabled.includes("sockets")) return reading;
        return { ...reading, status: "partial", detail: "No holder was looked for, as the sockets were not read." };
      },
    };
  },
});
