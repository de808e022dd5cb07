// Audits the node as it is and as a change would leave it.
import type { Facts } from "../../collectors/facts.ts";
import type { KubeProxySettings } from "../../collectors/kubernetes/facts.ts";
import type { Analyzer } from "../audit/analyzer.ts";
import { judge } from "../audit/judge.ts";
import { expose } from "../exposure/expose.ts";
import type { Policy } from "../policy/policy.ts";
import { listReport } from "../report/listing.ts";
import type { GroupedReport } from "../report/model.ts";
import { type Forecast, forecast, noForecast } from "./forecast.ts";
import { withProxySettings } from "./kube-proxy.ts";
import { type Loading, withRuleFiles } from "./rule-files.ts";
import { Unknowable } from "./unknowable.ts";

export interface ProposedChange extends Loading {
  /** It restarts with these after the files are loaded. */
  readonly kubeProxy: KubeProxySettings | undefined;
}

async function auditChanged(
  facts: Facts,
  analyzer: Analyzer,
  policy: Policy,
  change: ProposedChange,
): Promise<GroupedReport> {
  const loaded = change.files.length === 0 ? facts : await withRuleFiles(facts, change);
  if (change.kubeProxy === undefined) return analyzer.audit(loaded, policy);
  const changed = withProxySettings(loaded, analyzer.expose(loaded).proxy, change.kubeProxy);
  return judge(changed.facts, expose(changed.facts, changed.reachability), policy);
}

/** Throws an InputError if the change would be refused. */
export async function planChange(
  facts: Facts,
  analyzer: Analyzer,
  policy: Policy,
  change: ProposedChange,
): Promise<Forecast> {
  const before = listReport(analyzer.audit(facts, policy));
  try {
    return forecast(facts, before, listReport(await auditChanged(facts, analyzer, policy, change)));
  } catch (error) {
    if (!(error instanceof Unknowable)) throw error;
    return noForecast(before, error.message);
  }
}
