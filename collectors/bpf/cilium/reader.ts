// Whether Cilium runs here, on which interfaces, and what its maps say.
import { isDeepStrictEqual } from "node:util";
import { messageOf } from "../../../lib/errors.ts";
import { FAMILIES, type Family } from "../../../lib/ip/address.ts";
import type { MapReader } from "../../data-planes/plane.ts";
import { writeU32 } from "../../netlink/bytes.ts";
import type { NetworkFacts, NetworkInterface } from "../../network/facts.ts";
import type { HostFiles } from "../../node/host-files.ts";
import { UnknownLayout } from "../map-contents.ts";
import { BPFFS, bpffsOf } from "../origins.ts";
import { isRefusal } from "../syscall.ts";
import type { CiliumFacts, FrontEnd } from "./facts.ts";
import { createFrontEndReader } from "./front-ends.ts";
import { createHostFirewallReader } from "./host-firewall.ts";
import { LAYOUTS, type Maps, openMaps } from "./maps.ts";
import { ciliumsPrograms } from "./programs.ts";
import { createSettingsReader } from "./settings.ts";

const GLOBALS = "tc/globals";
/** The places, in an interface's table of programs, of those that serve NodePorts. DSR mode leaves the first empty. */
const NODE_PORT_SLOTS: Readonly<Record<Family, readonly number[]>> = { 4: [15, 36], 6: [16, 37] };

const IDLE: CiliumFacts = { devices: [], socketLb: "off", sctp: false, frontEnds: [] };
const NO_ACCESS =
  "Cilium runs here, and its maps cannot be read. Run with sudo, or grant BPF (SYS_ADMIN before Linux 5.8) under a seccomp profile that allows bpf().";

function familiesServedOn({ index }: NetworkInterface, maps: Maps): Family[] {
  const keyOf = (slot: number): Buffer => {
    const key = Buffer.alloc(4);
    writeU32(key, slot, 0);
    return key;
  };
  return (
    maps.open(
      LAYOUTS.deviceCalls,
      (calls) => FAMILIES.filter((family) => NODE_PORT_SLOTS[family].some((slot) => calls.lookUp(keyOf(slot)))),
      index,
    ) ?? []
  );
}

/** Cilium writes NodePorts only when it serves them. If no program was found that does, we have misread the node. */
function checkServed(frontEnds: readonly FrontEnd[], devices: CiliumFacts["devices"]): void {
  const unserved = frontEnds.find(
    ({ type, routable, family }) =>
      type === "NodePort" && routable && !devices.some(({ families }) => families.includes(family)),
  );
  if (unserved !== undefined)
    throw new Error(`they hold IPv${unserved.family} NodePorts, and no interface was found on which it serves them`);
}

export function createCiliumReader(files: HostFiles): MapReader {
  const readSettings = createSettingsReader(files);
  const readFrontEnds = FAMILIES.map(createFrontEndReader);
  const readHostFirewall = createHostFirewallReader(files.root);
  let last: CiliumFacts | undefined;

  function readMaps(maps: Maps, carriers: readonly NetworkInterface[], network: NetworkFacts): CiliumFacts {
    const settings = readSettings();
    const devices = carriers.map((device) => ({ name: device.name, families: familiesServedOn(device, maps) }));
    const isProxy = devices.some(({ families }) => families.length > 0);
    const frontEnds = isProxy || mayServe(maps.pins) ? readFrontEnds.flatMap((read) => read(maps)) : [];
    checkServed(frontEnds, devices);
    const hostFirewall = readHostFirewall(maps, settings, network);
    // The replacement always turns it on, and before Linux 5.7 it has no pin to tell by.
    const socketLb = settings.socketLbOnHostOnly ? "node" : "node and pods";
    return {
      devices,
      socketLb: isProxy ? socketLb : "off",
      ...(settings.legacyRouting !== undefined && { hostRouting: settings.legacyRouting ? "legacy" : "bpf" }),
      sctp: settings.sctp === true,
      ...(settings.passesUnserved && { passesUnserved: true }),
      frontEnds: isProxy ? frontEnds : [],
      ...(hostFirewall && { hostFirewall }),
    };
  }

  return (network, attachments, bpf) => {
    const bpffs = bpffsOf(files);
    const pins = bpffs.list(GLOBALS).value?.filter((pin) => pin.startsWith("cilium_")) ?? [];
    if (pins.length === 0 && !network.interfaces.some(({ name }) => name === "cilium_host")) return undefined;
    const settings = readSettings();
    const programs = ciliumsPrograms(attachments, bpffs, settings, bpf);
    if (!pins.some((pin) => /^cilium_lb[46]_services/.test(pin))) {
      const problem = `Cilium runs here, and its maps were not found in ${BPFFS}/${GLOBALS}. Run with sudo, or grant SYS_PTRACE and DAC_READ_SEARCH.`;
      return { programs, problem };
    }
    if (bpf === undefined)
      return mayServe(pins) || settings.hostFirewall !== false
        ? { programs, problem: NO_ACCESS }
        : { programs, facts: IDLE };

    const carriers = network.interfaces.filter(({ name }) =>
      programs.some(({ hook, device }) => hook !== "xdp" && device === name),
    );
    try {
      const fresh = readMaps(openMaps(bpf, bpffs.under(GLOBALS), pins), carriers, network);
      if (last === undefined || !isDeepStrictEqual(fresh, last)) last = fresh;
      return { programs, facts: last };
    } catch (error) {
      if (isRefusal(error)) return { programs, problem: NO_ACCESS };
      if (!(error instanceof UnknownLayout))
        return {
          programs,
          problem: `Cilium's maps cannot be read: ${messageOf(error)}. If this lasts, check its agent.`,
        };
      return {
        programs,
        facts: { ...IDLE, devices: carriers.map(({ name }) => ({ name, families: [] })), unrecognised: error.message },
        problem: `Cilium's map ${error.message} has a layout that portscope does not know. Upgrade portscope.`,
      };
    }
  };
}

/** These maps exist only with the kube-proxy replacement, but may outlive it. */
function mayServe(pins: readonly string[]): boolean {
  return pins.some((pin) => pin.startsWith("cilium_nodeport_neigh"));
}
