import { withoutUndefined } from "../../lib/plain.ts";
import type { HeldListener } from "../containers/facts.ts";
import type { View } from "../node/view.ts";
import { readLabel } from "../selinux/label.ts";
import type { Listener } from "../sockets/facts.ts";
import { type HostNames, nameHolder } from "./names.ts";
import type { SocketHolder } from "./search.ts";

/** A listener that carries its holder and label with it, as those outside the node's own list do. */
export function heldListener(
  view: View,
  listener: Listener,
  claim: SocketHolder,
  names: HostNames,
  nodeName: string,
): HeldListener {
  const label = readLabel(view.paths.procfs, claim.process.pid);
  const labels = typeof label === "object" && Object.keys(label).length > 0 ? label : undefined;
  return withoutUndefined({ ...listener, holder: nameHolder(claim, names, nodeName), labels });
}
