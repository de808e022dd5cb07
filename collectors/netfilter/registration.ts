import type { Reading } from "../collector.ts";
import { network } from "../network/registration.ts";
import { describeOtherNetwork, type View } from "../node/view.ts";
import { defineCollector } from "../registration.ts";
import { createNetfilterCollector } from "./collector.ts";

/** Netlink and iptables list the namespace that we run in, and ours must not pass as the node's. */
function refuseOurRules(view: View): Reading<never> {
  const cause = describeOtherNetwork(view, "netfilter");
  return { status: "failed", detail: `The node's rules cannot be listed. ${cause}` };
}

export const netfilter = defineCollector({
  name: "netfilter",
  subject: "iptables and nftables rules",
  needs: [network],
  waits: true,
  schema: async () => (await import("../../lib/ruleset/schema.ts")).netfilterFactsSchema,
  open: ({ options, view }) =>
    view.sharesNetwork ? createNetfilterCollector(options) : { read: async () => refuseOurRules(view) },
});
