import type { ExposedPort } from "../../exposure/types.ts";
import { NOT_YET_APPROVED } from "../../policy/policy.ts";
import { ownerPatternYaml, yamlList } from "../../policy/yaml-text.ts";
import type { Step } from "../../report/steps.ts";
import type { JudgedPort, RuleInput } from "../rule.ts";
import { lastingIdentity } from "../support/naming.ts";
import { observedTerms, type Terms } from "../support/observed-scope.ts";
import { inPolicy } from "./steps.ts";
import { plain } from "./text.ts";

/** The way out for a port that is meant to be open. The entry allows it where it answers now, and no further. */
export function approve(port: JudgedPort, input: RuleInput): Step {
  return { id: "approve", ...changeOfPolicy(port, input) };
}

function changeOfPolicy(port: JudgedPort, { facts }: RuleInput): Step {
  const { lapsed, withheld } = port.approvals;
  if (withheld?.from?.shortfall === "draft")
    return inPolicy(
      `If it is meant to be open, review the draft at ${plain(withheld.from.source)}, and give its reason in place of "${NOT_YET_APPROVED}".`,
    );
  if (lapsed !== undefined)
    return inPolicy(`If it is still meant to be open, renew its entry at ${plain(lapsed.source)}.`);
  const entries = port.ephemeral ? [{}] : observedTerms(port, facts);
  return inPolicy(
    "If it is meant to be open, add it under allow in the policy:",
    entries.map((terms) => `- { ${entryFields(port, terms).join(", ")} }`),
  );
}

function entryFields(
  { port, portEnd, protocol, kind, owner, ephemeral }: ExposedPort,
  { scope, from }: Terms,
): string[] {
  // Another user's rootless container may have the same name.
  const user = kind === "docker" && owner.user !== undefined && { user: owner.user };
  const identity = ownerPatternYaml({ ...lastingIdentity(owner), ...user });
  return [
    `ports: ${ephemeral && identity ? "any" : portEnd === undefined ? port : `${port}-${portEnd}`}`,
    ...(protocol === "tcp" ? [] : [`protocol: ${protocol}`]),
    ...(identity ? [`owner: ${identity}`] : []),
    ...(scope ? [`scope: ${yamlList(scope)}`] : []),
    ...(from ? [`from: ${yamlList(from)}`] : []),
  ];
}
