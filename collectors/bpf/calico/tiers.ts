import type { CalicoFacts, CalicoPolicy, PolicyTier } from "./facts.ts";

/** Every tier that was read of these devices' and pods' policies. */
export function tiersOf(
  endpoints: readonly Pick<CalicoFacts["devices"][number], "policy" | "untracked">[],
): PolicyTier[] {
  const tiersIn = (policy: CalicoPolicy | undefined): PolicyTier[] =>
    policy === undefined || "unread" in policy ? [] : Object.values(policy).flat();
  return endpoints.flatMap(({ policy, untracked }) => [...tiersIn(policy), ...tiersIn(untracked)]);
}
