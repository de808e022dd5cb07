import type { AllowEntry, ServiceException } from "./policy.ts";

/** An entry as it applies to ports. A profile's has advice for a port that exceeds it. */
export interface Allowance extends AllowEntry {
  readonly remedy?: string | undefined;
}

/** What the policy says of one port. */
export interface Standing {
  /** The entries that allow it: the policy's own, else those of the profiles. */
  readonly allowedBy: readonly Allowance[];
  /** An entry that would allow it, had it not expired. */
  readonly lapsed?: AllowEntry | undefined;
  /** A profile's entry for this very program, which does not allow the wildcard that it is bound to. */
  readonly misbound?: Allowance | undefined;
  /** For a NodePort. */
  readonly exception?: ServiceException | undefined;
  /** An entry might apply, if the owner or the node's labels could be read. */
  readonly inDoubt: boolean;
}
