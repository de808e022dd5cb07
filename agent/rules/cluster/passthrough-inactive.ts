import type { IngressObject, Pod } from "../../../collectors/kubernetes/facts.ts";
import type { Step } from "../../report/steps.ts";
import { byHand } from "../fixes/steps.ts";
import { plain, shellWord } from "../fixes/text.ts";
import type { Rule } from "../rule.ts";
import { servedIngresses } from "./ingress-nginx.ts";

interface InactiveCause {
  /** Ends the sentence "It asks for SSL passthrough, but…". */
  readonly because: string;
  readonly fix: Step;
}

function flagIsOff(controllers: readonly Pod[]): InactiveCause | undefined {
  const pod = controllers.find(({ ingressNginx }) => !ingressNginx?.sslPassthrough);
  if (pod === undefined) return undefined;
  const target = pod.workloadKind === "Pod" ? `pod/${pod.name}` : `${pod.workloadKind.toLowerCase()}/${pod.workload}`;
  return {
    because: `its controller ${plain(`${pod.namespace}/${pod.workload}`)} runs without --enable-ssl-passthrough`,
    fix: byHand("Add --enable-ssl-passthrough to the controller's args:", [
      `kubectl -n ${shellWord(pod.namespace)} edit ${shellWord(target)}`,
    ]),
  };
}

/** The controller passes a host through only if it has the path `/`, and it matches the TLS server name exactly. */
function rulesAreUnfit({ namespace, name, rules }: IngressObject): InactiveCause | undefined {
  const edit = [`kubectl -n ${shellWord(namespace)} edit ingress ${shellWord(name)}`];
  const hosts = rules.flatMap(({ host }) => host ?? []);
  const wildcard = hosts.find((host) => host.startsWith("*"));
  if (wildcard !== undefined) {
    return {
      because: `its host ${plain(wildcard)} is a wildcard, and passthrough matches only exact names`,
      fix: byHand("Give each host name a rule of its own:", edit),
    };
  }
  const rooted = new Set(rules.filter(({ paths }) => paths.includes("/")).map(({ host }) => host));
  const unrooted = hosts.filter((host) => !rooted.has(host));
  const stranded = rules.find(
    ({ host, paths }, index) =>
      host !== undefined &&
      unrooted.includes(host) &&
      paths.length === 0 &&
      [rules[index + 1], rules[index - 1]].some((next) => next && next.host === undefined && next.paths.length > 0),
  )?.host;
  if (stranded !== undefined) {
    return {
      because: `a stray dash has split the host ${plain(stranded)} from its paths, making two rules`,
      fix: byHand("Remove the dash between `host:` and `http:`, so that one rule has both:", edit),
    };
  }
  if (hosts.length > 0 && unrooted.length === 0) return undefined;
  return {
    because:
      unrooted[0] === undefined ? "none of its rules has a host" : `its host ${plain(unrooted[0])} has no path /`,
    fix: byHand("Give each rule both a host and the path /:", edit),
  };
}

export const passthroughInactive: Rule = {
  name: "passthrough-inactive",
  severity: "warning",
  summary: "An Ingress asks for SSL passthrough that cannot take effect.",
  check: ({ facts }) =>
    servedIngresses(facts.kubernetes).flatMap(({ ingress, controllers }) => {
      if (!ingress.sslPassthrough) return [];
      const causes = [flagIsOff(controllers), rulesAreUnfit(ingress)].filter((cause) => cause !== undefined);
      if (causes.length === 0) return [];
      const subject = `${ingress.namespace}/${ingress.name}`;
      const because = causes.map((cause) => cause.because).join(", and ");
      return {
        subject,
        concerns: [],
        certain: facts.kubernetes?.staleSince === undefined,
        message: `Ingress ${plain(subject)} asks for SSL passthrough, but ${because}: nginx ends TLS itself, and the client's certificate is lost.`,
        fix: causes.map(({ fix }) => fix),
      };
    }),
};
