import { network } from "../network/registration.ts";
import { defineCollector } from "../registration.ts";
import { createBpfCollector } from "./collector.ts";

export const bpf = defineCollector({
  name: "bpf",
  subject: "attached BPF programs, and a data plane's maps",
  needs: [network],
  lists: {
    ignore: "BPF programs and tc actions that you vouch for, by holder, pin, name or HOOK:INTERFACE",
    "assume-empty": "Hooks that you vouch have no program, where bpf() is refused: tcx, sk_lookup",
  },
  schema: async () => (await import("./facts.ts")).bpfFactsSchema,
  open: ({ options, view, lists }) => createBpfCollector(options, view, lists),
});
