import { KUBE_PROXY, titleOf } from "../../../collectors/data-planes/index.ts";
import { listed } from "../../../lib/text.ts";
import { portName } from "../../report/describe.ts";
import { byHand } from "../fixes/steps.ts";
import { plain } from "../fixes/text.ts";
import { reviveKubeProxy } from "../proxies/kube-proxy/home.ts";
import type { Rule } from "../rule.ts";
import { ownerPhrase, subjectOf } from "../support/naming.ts";
import { forwardKey, missingForwards } from "./orphans.ts";

/** A proxy that is down misses every Service at once, which is one problem. */
const MOST_APART = 10;

const RESTART_POD = byHand(
  "The network plugin wrote no rule for it, or a reload of the firewall has flushed that rule. Check that the CNI configuration lists the portmap plugin, and make the pod again.",
  [],
  "Nothing needs to be undone.",
);

export const forwardMissing: Rule = {
  name: "forward-missing",
  severity: "warning",
  summary: "The API has a NodePort, or a running pod's hostPort, that nothing on this node serves or refuses.",
  check(input) {
    const { facts, proxy } = input;
    const unsettled = new Set(facts.kubernetes?.unsettledForwards);
    const missing = missingForwards(input, facts.kubernetes).filter((port) => !unsettled.has(forwardKey(port)));
    const nodePorts = missing.filter(({ kind }) => kind === "nodeport");
    const common = { concerns: [], certain: facts.kubernetes?.staleSince === undefined };
    const revive = (): ReturnType<typeof reviveKubeProxy> =>
      proxy.name === KUBE_PROXY
        ? reviveKubeProxy(facts)
        : [
            byHand(
              `See whether ${titleOf(proxy.name)}'s agent on this node runs, and what its log says.`,
              [],
              "Nothing needs to be undone.",
            ),
          ];
    const together = nodePorts.length > MOST_APART ? nodePorts : [];
    const apart = missing
      .filter((port) => together.length === 0 || port.kind !== "nodeport")
      .map((port) => ({
        ...common,
        at: port,
        subject: subjectOf(port.owner),
        owner: port.owner,
        message: `${port.kind === "nodeport" ? "NodePort" : "hostPort"} ${portName(port)} of ${plain(ownerPhrase(port.owner) ?? "")} is in the API, but nothing on this node serves it.`,
        fix: port.kind === "nodeport" ? revive() : [RESTART_POD],
      }));
    if (together.length === 0) return apart;
    const message = `The NodePorts ${listed(together.map(portName), MOST_APART)} are in the API, but nothing on this node serves them.`;
    return [{ ...common, ports: together.map(({ port }) => port), message, fix: revive() }, ...apart];
  },
};
