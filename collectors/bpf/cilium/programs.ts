// Which of the attached programs are those that Cilium serves and filters with.
import type { FileTree } from "../../node/files.ts";
import type { Attachment } from "../attachments.ts";
import { pinnedProgramId } from "../origins.ts";
import type { Bpf } from "../syscall.ts";
import type { CiliumSettings } from "./settings.ts";

const TC_PROGRAM = "cil_from_netdev";
const XDP_PROGRAM = "cil_xdp_entry";

export function ciliumsPrograms(
  attachments: readonly Attachment[],
  bpffs: FileTree,
  settings: CiliumSettings,
  bpf: Bpf | undefined,
): Attachment[] {
  return attachments.filter(({ hook, device = "", id, name }) => {
    if (hook === "tc") return name === `${TC_PROGRAM}-${device}`;
    if (hook !== "xdp" && hook !== "tcx") return false;
    const pin = `cilium/devices/${device.replaceAll(".", "-")}/links/${hook === "xdp" ? XDP_PROGRAM : TC_PROGRAM}`;
    // An older agent attaches XDP with no link.
    if (bpffs.stat(pin).value === undefined) return hook === "xdp" && settings.usesXdp === true;
    const pinned = bpf && pinnedProgramId(bpf, bpffs, pin);
    if (pinned !== undefined) return pinned === id;
    // A link opens only for writing, which no user but root may. Its program is then known by being the only one there.
    return attachments.filter((other) => other.hook === hook && other.device === device).length === 1;
  });
}
