import { setTimeout as sleep } from "node:timers/promises";
import { buildServices, chainName, endpointRules, natFile } from "../../test/lab/support/busy-node.ts";
import { measurePod } from "../pod.ts";

/** What kube-proxy sends along with any change: the chains that list every Service, whole. */
async function serviceLists(node) {
  const chains = ["KUBE-SERVICES", "KUBE-NODEPORTS"];
  const listing = await node.sh(chains.map((chain) => `iptables-nft -t nat -S ${chain}`).join("\n"));
  return natFile(chains, listing.match(/^-A .*/gm));
}

/** From before the agent starts, `disturb` runs again a second after each run. The change is one that the walk reads. */
async function measureUnderChurn(node, disturb) {
  let isOver = false;
  const churning = (async () => {
    for (let step = 0; !isOver; step++) await disturb(step).then(() => sleep(1000));
  })();
  const moveNodePortEndpoint = (step) =>
    node.sh(
      "iptables-nft-restore --noflush",
      natFile([chainName("SEP", 0, 0)], endpointRules(0, 0, `10.244.254.${step + 1}`)),
    );
  const measuring = measurePod(node, moveNodePortEndpoint, { first: 5, change: 1 }).finally(() => {
    isOver = true;
  });
  return (await Promise.all([measuring, churning]))[0];
}

export const ROWS = {
  churn: {
    load: "As `services`, while a ClusterIP's endpoint moves each second. A NodePort's endpoint moves.",
    measure: async ({ node }, sized) => measureUnderChurn(node, await buildServices(node, sized(10_000))),
  },
  resync: {
    load: "The same, while the chains that list every Service are written anew, with pauses of a second",
    async measure({ node }, sized) {
      await buildServices(node, sized(10_000));
      const file = await serviceLists(node);
      return measureUnderChurn(node, () => node.sh("iptables-nft-restore --noflush", file));
    },
  },
};
