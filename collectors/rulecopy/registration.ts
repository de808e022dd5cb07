import { netfilter } from "../netfilter/registration.ts";
import { defineCollector } from "../registration.ts";

export const rulecopy = defineCollector({
  name: "rulecopy",
  subject: "the rules in the kernel's own form, for plan and snapshot",
  needs: [netfilter],
  waits: true,
  schema: async () => (await import("./facts.ts")).ruleCopySchema,
  open: () => ({
    async read({ netfilter: rules }) {
      if (rules === undefined) return { status: "disabled", detail: "It needs the netfilter collector." };
      return { status: "ok", facts: (await import("./dump.ts")).copyRules(rules) };
    },
  }),
});
