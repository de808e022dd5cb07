import { MEBIBYTE, readLocatedDocument } from "../../lib/input/document.ts";
import { isPending } from "../policy/policy.ts";
import { policySchema } from "../policy/schema.ts";

/** Whether the file is still as `learn` writes one: it has that heading, approves nothing, and sets nothing else. */
export async function isUnreviewedDraft(path: string): Promise<boolean> {
  const options = {
    what: "draft",
    maxBytes: 4 * MEBIBYTE,
    format: "yaml",
    scalarsAsText: true,
    isOwnOutput: true,
  } as const;
  const document = await readLocatedDocument(path, policySchema([]), options).catch(() => undefined);
  if (!document?.text?.startsWith("# DRAFT: ")) return false;
  const { allow, nodePorts, include, rules, selinux } = document.value;
  const grants = [...(allow ?? []), ...(nodePorts?.services ?? []), ...(nodePorts?.scope ? [nodePorts] : [])];
  const isUntouched = grants.every(({ reason, approver }) => !approver && isPending({ source: path, reason }));
  return isUntouched && (include ?? rules ?? selinux) === undefined;
}
