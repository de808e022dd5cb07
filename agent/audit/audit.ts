import type { Facts } from "../../collectors/facts.ts";
import { expose } from "../exposure/expose.ts";
import type { Policy } from "../policy/policy.ts";
import { listReport } from "../report/listing.ts";
import type { Report } from "../report/model.ts";
import { judge } from "./judge.ts";

/** Pure: the same facts and policy give the same report, on any machine and any day. It keeps nothing: see `Analyzer`. */
export function audit(facts: Facts, policy: Policy): Report {
  return listReport(judge(facts, expose(facts), policy));
}
