// ufw's own rules sit deep in INPUT, behind before.rules and whatever another program put first, as Tailscale does.
import type { Reachability } from "../../exposure/reachability.ts";
import type { RulePath, Trace } from "../../walk/flow.ts";
import type { Drop } from "./drops.ts";

const FROM_USER_RULES_ON = /^ufw6?-(user|after|track)-input$/;

function chainsOf(path: RulePath | undefined): string[] {
  return path === undefined ? [] : [...chainsOf(path.caller), path.chain.name];
}

function wasLetInEarlier(trace: Trace | undefined): boolean {
  if (trace === undefined) return false;
  const { cause, earlier } = trace;
  const chains = typeof cause === "object" && cause.chain.table.name === "filter" ? chainsOf(cause) : [];
  return chains[0] === "INPUT" ? !chains.some((name) => FROM_USER_RULES_ON.test(name)) : wasLetInEarlier(earlier);
}

/** Whether every packet that these input drops are meant for would come as far as a rule of `ufw prepend`. */
export function meetsUfwRules(drops: readonly Drop[], { topology, retrace }: Reachability): boolean {
  const external = topology.ingresses.filter(({ zone }) => zone === "external");
  const outcomes = drops.flatMap(({ family, to }) =>
    external
      .filter((ingress) => ingress.family === family)
      .flatMap((ingress) =>
        [...ingress.direct, ...(to?.protocol === "udp" ? ingress.shared : [])].flatMap(
          ({ value }) => to?.ports.flatMap(([port]) => retrace(ingress, to.protocol, value, port)) ?? [],
        ),
      ),
  );
  return !outcomes.some(({ fate, flow }) => fate === "local" && wasLetInEarlier(flow.state.trace));
}
