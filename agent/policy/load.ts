import { InputError } from "../../lib/errors.ts";
import { shown } from "../../lib/input/shown.ts";
import { BUILT_IN_POLICY, type Policy } from "./policy.ts";
import { parseScopeTerm, type Scope, scopeTermAdvice } from "./scope.ts";

export interface PolicySettings {
  readonly file?: string | undefined;
  /** The terms of `--nodeport-scope`, as written. */
  readonly nodePortScope?: readonly string[] | undefined;
  /** Is called for each file before it is read, the included ones too. */
  readonly onFile?: ((path: string) => void) | undefined;
}

/** Throws InputError. The libraries that read a file are loaded only when there is one. */
export async function policyFrom(
  { file, nodePortScope, onFile }: PolicySettings,
  ruleNames: readonly string[],
): Promise<Policy> {
  const scope = nodePortScope && flagScope(nodePortScope);
  const policy =
    file === undefined ? BUILT_IN_POLICY : await (await import("./file.ts")).readPolicyFile(file, ruleNames, onFile);
  if (scope === undefined) return policy;
  // The flag is part of the hash, or a node with a laxer flag would seem to have the same policy as the rest.
  return {
    ...policy,
    hash: `${policy.hash}+${scope.join("+")}`,
    nodePortScope: { scope, from: "flag" },
    scopeGrant: undefined,
  };
}

function flagScope(written: readonly string[]): Scope {
  if (written.length === 0) throw new InputError("--nodeport-scope is empty. To expect every address, give: any");
  return written.map((text) => {
    const term = parseScopeTerm(text);
    if (term === undefined) throw new InputError(`--nodeport-scope: ${shown(text)} ${scopeTermAdvice(text)}`);
    return term;
  });
}
