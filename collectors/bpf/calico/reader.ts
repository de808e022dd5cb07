// Whether Calico's eBPF data plane runs here, on which interfaces, and what its maps say.

import { isDeepStrictEqual } from "node:util";
import { messageOf } from "../../../lib/errors.ts";
import { FAMILIES, type Family } from "../../../lib/ip/address.ts";
import type { MapReader } from "../../data-planes/plane.ts";
import type { NetworkFacts } from "../../network/facts.ts";
import type { FileTree } from "../../node/files.ts";
import type { HostFiles } from "../../node/host-files.ts";
import type { Attachment } from "../attachments.ts";
import { UnknownLayout } from "../map-contents.ts";
import { BPFFS, bpffsOf, pinnedProgramId } from "../origins.ts";
import { type Bpf, isRefusal } from "../syscall.ts";
import type { CalicoFacts } from "./facts.ts";
import { createFrontEndReader } from "./front-ends.ts";
import { type CalicoMaps, LAYOUTS, openMaps, untilDifferent } from "./maps.ts";
import { createEndpointReader } from "./policies.ts";
import { decodeRoutes } from "./routes.ts";
import { decodeFailsafes, decodeSets, setsNamedIn } from "./sets.ts";
import { tiersOf } from "./tiers.ts";

const GLOBALS = "tc/globals";
const NOTHING: CalicoFacts = {
  devices: [],
  pods: [],
  frontEnds: [],
  hostAddresses: [],
  clusterNetworks: [],
  failsafes: [],
  sets: [],
};
const RUNS = "Calico's eBPF data plane runs here, and its maps";
const NO_ACCESS = `${RUNS} cannot be read. Run with sudo, or grant BPF (SYS_ADMIN before Linux 5.8) under a seccomp profile that allows bpf().`;

/** Those on tc and tcx. What is attached is only a preamble, which calls the rest. */
function felixsPrograms(attachments: readonly Attachment[], bpffs: FileTree, bpf: Bpf | undefined): Attachment[] {
  return attachments.filter(({ hook, device = "", id, name }) => {
    if (hook === "tc") return name?.startsWith("cali_tc_preambl");
    const pin = `tcx/${device.replaceAll(".", "")}_ingress`;
    if (hook !== "tcx" || bpffs.stat(pin).value === undefined) return false;
    const pinned = bpf && pinnedProgramId(bpf, bpffs, pin);
    if (pinned !== undefined) return pinned === id;
    // A link opens only for writing, which no user but root may. Its program is then known by being the only one there.
    return attachments.filter((other) => other.hook === hook && other.device === device).length === 1;
  });
}

export function createCalicoReader(files: HostFiles): MapReader {
  const readEndpoints = createEndpointReader(files.root);
  const readers = FAMILIES.map((family) => ({
    family,
    frontEndsIn: createFrontEndReader(family),
    routesIn: untilDifferent(decodeRoutes),
    setsIn: untilDifferent(decodeSets),
  }));
  let last: CalicoFacts | undefined;

  function readMaps(
    maps: CalicoMaps,
    families: readonly Family[],
    network: NetworkFacts,
    programs: readonly Attachment[],
  ): CalicoFacts {
    const served = readers
      .filter(({ family }) => families.includes(family))
      .map((reader) => ({
        ...reader,
        routes: reader.routesIn(maps.readAll(LAYOUTS.routes(reader.family)), reader.family),
      }));
    const { devices, pods } = readEndpoints(
      maps,
      network.interfaces,
      programs,
      (index, family) => served.find((one) => one.family === family)?.routes.podAddresses.get(index) ?? [],
    );
    const unmapped = devices.find(({ family }) => !families.includes(family));
    if (unmapped !== undefined) throw new Error(`${LAYOUTS.frontEnds(unmapped.family).pins} is not pinned`);
    const addresses = network.interfaces.flatMap((link) => link.addresses.map(({ address }) => address));
    const frontEnds = served.flatMap(({ frontEndsIn, routes }) => frontEndsIn(maps, routes, addresses));
    const asksWhoSends = frontEnds.some(({ externalLocal, internalLocal }) => externalLocal || internalLocal);
    const ids = setsNamedIn(tiersOf([...devices, ...pods]));
    return {
      devices,
      pods,
      frontEnds,
      hostAddresses: served.flatMap(({ routes }) => routes.hostAddresses),
      clusterNetworks: asksWhoSends ? served.flatMap(({ routes }) => routes.clusterNetworks) : [],
      failsafes: families.flatMap((family) => decodeFailsafes(maps.readAll(LAYOUTS.failsafes(family)), family)),
      sets:
        ids.length === 0
          ? []
          : served.flatMap(({ family, setsIn }) => setsIn(maps.readAll(LAYOUTS.sets(family)), family, ids)),
    };
  }

  return (network, attachments, bpf) => {
    const bpffs = bpffsOf(files);
    const pins = bpffs.list(GLOBALS).value ?? [];
    const families = FAMILIES.filter((family) => pins.some((pin) => pin.startsWith(`cali_v${family}_nat_fe`)));
    if (families.length === 0 && !network.interfaces.some(({ name }) => name === "bpfin.cali")) return undefined;
    const programs = felixsPrograms(attachments, bpffs, bpf);
    if (families.length === 0)
      return {
        programs,
        problem: `${RUNS} were not found in ${BPFFS}/${GLOBALS}. Run with sudo, or grant SYS_PTRACE and DAC_READ_SEARCH.`,
      };
    if (bpf === undefined) return { programs, problem: NO_ACCESS };
    // Maps that no program uses serve nothing.
    if (programs.length === 0) return { programs, facts: NOTHING };

    // Its XDP program has no link and no pin. It is known by the doNotTrack policy that Felix has loaded for the device.
    const onXdp = attachments.filter(
      ({ hook, device }) => hook === "xdp" && programs.some((one) => one.device === device),
    );
    try {
      const fresh = readMaps(openMaps(bpf, bpffs.under(GLOBALS), pins), families, network, [...programs, ...onXdp]);
      if (last === undefined || !isDeepStrictEqual(fresh, last)) last = fresh;
      const untracked = onXdp.filter(({ device }) => fresh.devices.some((one) => one.name === device && one.untracked));
      return { programs: [...programs, ...untracked], facts: last };
    } catch (error) {
      if (isRefusal(error)) return { programs, problem: NO_ACCESS };
      if (!(error instanceof UnknownLayout))
        return { programs, problem: `${RUNS} cannot be read: ${messageOf(error)}. If this lasts, check calico-node.` };
      const devices = programs.flatMap(({ device = "" }) => FAMILIES.map((family) => ({ name: device, family })));
      return {
        programs,
        facts: { ...NOTHING, devices, unrecognised: error.message },
        problem: `Calico's map ${error.message} has a layout that portscope does not know. It reads those of Calico 3.28 to 3.33.`,
      };
    }
  };
}
