import { InputError } from "../../lib/errors.ts";
import { bpf } from "../bpf/registration.ts";
import { network } from "../network/registration.ts";
import { owners } from "../owners/registration.ts";
import { defineCollector } from "../registration.ts";
import { createKubernetesCollector } from "./collector.ts";
import { describeWrongNode } from "./right-node.ts";

export const kubernetes = defineCollector({
  name: "kubernetes",
  subject: "the Kubernetes API",
  needs: [owners, network, bpf],
  waits: true,
  schema: async () => (await import("./facts.ts")).kubernetesFactsSchema,
  open({ options, view, node }) {
    const collector = createKubernetesCollector(options);
    return {
      async read({ owners, network, bpf }) {
        const reading = await collector.read({ owners, bpf });
        const listed = reading.facts?.node;
        // In a container's view the addresses are not the node's, and the audit already says so.
        const wrong = listed && network && !view.doubt && describeWrongNode(node.name, listed, network);
        if (!wrong) return reading;
        // The agent goes on, since the kubelet reports a new address only after a while.
        if (!options.continuous) throw new InputError(wrong);
        return { ...reading, status: "partial", detail: `${wrong} ${reading.detail ?? ""}`.trim() };
      },
      close: () => collector.close?.(),
    };
  },
});
