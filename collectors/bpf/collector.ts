import { isDeepStrictEqual } from "node:util";
import { messageOf } from "../../lib/errors.ts";
import type { CollectOptions, Collector, Reading } from "../collector.ts";
import { DATA_PLANES } from "../data-planes/index.ts";
import { NETLINK_ROUTE, type NetlinkSocket, openNetlink } from "../netlink/socket.ts";
import type { NetworkFacts, NetworkInterface } from "../network/facts.ts";
import { loadLibc } from "../node/libc.ts";
import type { View } from "../node/view.ts";
import { describeUnaccounted, isVouchedFor } from "./accounting.ts";
import { type Attachment, listedByBpf, listedByNetlink } from "./attachments.ts";
import type { BpfFacts, BpfProgram } from "./facts.ts";
import { findOrigins, type Origin } from "./origins.ts";
import { type Bpf, isRefusal, openBpf } from "./syscall.ts";

/** A program is often pinned just after it is attached, so the search for an unaccounted one is repeated. */
const SEARCH_AGAIN_MS = 60_000;

const NOT_ASKED = {
  elsewhere: "No program was looked for, as the kernel would answer for another network than the node's.",
  koffi: "No program was looked for: that takes netlink, and the optional koffi package.",
  refused: "Programs on tcx and sk_lookup were not looked for: that takes the BPF and NET_ADMIN capabilities.",
} as const;

interface Kernel {
  readonly netlink?: NetlinkSocket | undefined;
  readonly bpf?: Bpf | undefined;
}

interface Survey {
  readonly attachments: readonly Attachment[];
  /** Given if the kernel answers it. */
  readonly bpf?: Bpf;
  readonly note?: string;
}

function survey({ netlink, bpf }: Kernel, devices: readonly NetworkInterface[]): Survey {
  if (netlink === undefined) return { attachments: [], note: NOT_ASKED.koffi };
  const attachments = listedByNetlink(netlink, devices);
  try {
    if (bpf !== undefined) return { attachments: [...attachments, ...listedByBpf(bpf, devices)], bpf };
  } catch (error) {
    if (!isRefusal(error)) throw error;
  }
  return { attachments, note: NOT_ASKED.refused };
}

export function createBpfCollector(
  options: CollectOptions,
  view: View,
  ignored: readonly string[],
): Collector<BpfFacts, { readonly network?: NetworkFacts | undefined }> {
  const readers = DATA_PLANES.map(({ name, openMaps }) => ({ name, read: openMaps?.(view.files) }));
  let kernel: Kernel | undefined;
  let facts: BpfFacts | undefined;
  let origins = new Map<number, Origin>();
  let searchedAt = 0;

  async function open(): Promise<Kernel> {
    const libc = options.netlink ? loadLibc() : undefined;
    return libc === undefined ? {} : { netlink: openNetlink(NETLINK_ROUTE), bpf: openBpf(libc) };
  }

  function withOrigin(attachment: Attachment): BpfProgram {
    const { name, pins = [], holders = [] } = origins.get(attachment.id ?? -1) ?? {};
    const program = { ...attachment, name: attachment.name ?? name, pins, holders };
    return isVouchedFor(program, ignored) ? { ...program, accountedAs: "ignored" } : program;
  }

  function account({ attachments, bpf }: Survey, planeOf: (program: Attachment) => string | undefined): BpfProgram[] {
    const others = attachments.filter((attachment) => planeOf(attachment) === undefined);
    const ids = others.flatMap(({ id }) => id ?? []);
    const isDue =
      performance.now() - searchedAt > SEARCH_AGAIN_MS && others.some((one) => !withOrigin(one).accountedAs);
    if (isDue || ids.some((id) => !origins.has(id))) {
      origins = findOrigins(ids, view.files, bpf);
      searchedAt = performance.now();
    }
    return attachments.map((attachment) =>
      others.includes(attachment)
        ? withOrigin(attachment)
        : { ...attachment, pins: [], holders: [], accountedAs: planeOf(attachment) },
    );
  }

  async function read(network: NetworkFacts | undefined): Promise<Reading<BpfFacts>> {
    if (network === undefined)
      return { status: "ok", detail: "No program was looked for, as the node's interfaces were not read." };
    kernel ??= await open();
    const devices = network.interfaces.filter(({ zone, up }) => zone === "external" && up);
    const found = view.sharesNetwork ? survey(kernel, devices) : { attachments: [], note: NOT_ASKED.elsewhere };
    const planes = readers.map(({ name, read }) => ({ name, ...read?.(network, found.attachments, found.bpf) }));
    const fresh = {
      programs: account(found, (program) => planes.find(({ programs }) => programs?.includes(program))?.name),
      ...Object.fromEntries(planes.flatMap((plane) => (plane.facts ? [[plane.name, plane.facts]] : []))),
    };
    if (!isDeepStrictEqual(fresh, facts)) facts = fresh;

    const unaccounted = fresh.programs.filter(({ accountedAs }) => accountedAs === undefined);
    const problems = [
      ...planes.map(({ problem }) => problem),
      unaccounted.length > 0 && describeUnaccounted(unaccounted),
    ].filter(Boolean);
    const detail = [...problems, found.note].filter(Boolean).join(" ");
    return { status: problems.length > 0 ? "partial" : "ok", detail: detail || undefined, facts };
  }

  return {
    read: ({ network }) =>
      read(network).catch((error) => ({
        status: "failed",
        detail: `The attached BPF programs cannot be listed: ${messageOf(error)}. To audit without them, give --no-collector.bpf.`,
      })),
    close: () => kernel?.netlink?.close(),
  };
}
