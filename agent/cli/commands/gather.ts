import { InputError } from "../../../lib/errors.ts";
import { groupBy } from "../../../lib/group.ts";
import { count, interval, type ValueType } from "../../../lib/input/values.ts";
import { counted, formatNumber, listed, printable } from "../../../lib/text.ts";
import { complain, writeStandardOutput } from "../../output/write.ts";
import { defineCommand } from "../command.ts";
import { EXIT } from "../exit-code.ts";
import { showProgress } from "../progress.ts";

const namespaceName: ValueType<string> = {
  expected: "the name of a namespace",
  read: (text) => /^[a-z0-9][a-z0-9-]*$/.exec(text.trim())?.[0],
};
const atLeastOne: ValueType<number> = { expected: "1 or more", read: (text) => count.read(text) || undefined };

export const gather = defineCommand({
  word: "gather",
  operands: ["DIR"],
  summary: "Save a snapshot of every node, through the DaemonSet",
  example: "gather nodes --kubeconfig ~/.kube/config",
  flags: ["kubeconfig", "tls.ca-file"],
  ownFlags: {
    namespace: { kind: "value", summary: "Where the DaemonSet runs", fallback: "portscope" },
    concurrency: { kind: "value", summary: "How many nodes are read at a time", fallback: "4" },
    timeout: { kind: "value", summary: "How long one node may take", fallback: "2m" },
  },
  async run({ settings, operands: [folder = ""], flags }) {
    const { kubeconfig } = settings.collect;
    if (kubeconfig === undefined && !process.env.KUBERNETES_SERVICE_HOST) {
      throw new InputError(`--kubeconfig is missing, as in: portscope ${gather.example}`);
    }
    const { gatherSnapshots } = await import("../../fleet/gather/gather.ts");
    const { nodes, nodesUnlisted, others } = await gatherSnapshots({
      folder,
      kubeconfig,
      caFile: settings.caFile,
      namespace: flags.value("namespace", namespaceName),
      concurrency: flags.value("concurrency", atLeastOne),
      timeoutMs: flags.value("timeout", interval),
      onProgress: showProgress,
    });

    const troubled = nodes.filter(({ state }) => state !== "complete");
    for (const [trouble, group] of groupBy(troubled, ({ state, reason }) => `${state}: ${reason}`)) {
      complain(`${group.map(({ node }) => node).join(", ")}: ${trouble}`);
    }
    if (nodesUnlisted !== undefined) complain(`A node without a pod would go unnoticed. ${nodesUnlisted}`);
    if (others.length > 0) {
      complain(
        `${folder} also holds ${listed(others, 10)}, of no node that was found. fleet and learn read those too.`,
      );
    }
    const written = formatNumber(nodes.filter(({ state }) => state !== "missing").length);
    await writeStandardOutput(`Wrote ${written} of ${counted(nodes.length, "node")} to ${printable(folder)}.\n`);
    return troubled.length === 0 && nodesUnlisted === undefined ? EXIT.clean : EXIT.unsure;
  },
});
