// Which devices and pods Felix serves, with the policy of each. A policy's program cannot be opened without SYS_ADMIN.
import { messageOf } from "../../../lib/errors.ts";
import { FAMILIES, type Family } from "../../../lib/ip/address.ts";
import { readU32 } from "../../netlink/bytes.ts";
import type { NetworkInterface } from "../../network/facts.ts";
import { type FileTree, untilChanged } from "../../node/files.ts";
import type { Attachment } from "../attachments.ts";
import type { BpfMap } from "../syscall.ts";
import type { CalicoFacts, CalicoPolicy } from "./facts.ts";
import { type CalicoMaps, LAYOUTS } from "./maps.ts";
import { parsePolicyFile } from "./policy-file.ts";

/** Not by way of /var/run, which is a link to it. */
const FOLDER = "/run/calico/bpf/policy";
const FLAG = { pod: 0x01, 4: 0x02, 6: 0x04, leftAlone: 0x400 } as const;
/** Where a device's value has the numbers of its slots in the tables of programs. */
const SLOTS = { xdp: { 4: 20, 6: 32 }, ingress: { 4: 24, 6: 36 } } as const;

type Endpoints = Pick<CalicoFacts, "devices" | "pods">;
type EndpointReader = (
  maps: CalicoMaps,
  links: readonly NetworkInterface[],
  programs: readonly Attachment[],
  addressesOfPod: (index: number, family: Family) => string[],
) => Endpoints;

function readPolicy(folder: FileTree | undefined, name: string): CalicoPolicy {
  const unread = (why: string): CalicoPolicy => ({ unread: `${FOLDER}/${name} ${why}` });
  const found = folder?.document(name);
  if (found === undefined || found.problem === "denied")
    return unread("is closed to portscope, which needs SYS_PTRACE and DAC_READ_SEARCH");
  if (found.problem === "absent") return unread("is missing; Felix writes it with bpfPolicyDebugEnabled: true");
  try {
    if (found.problem !== undefined) throw found.error;
    return parsePolicyFile(found.value, name.includes("_xdp_"));
  } catch (error) {
    const why = error instanceof SyntaxError ? "it is cut short, or is not JSON" : messageOf(error);
    return unread(`is not understood (${why}); Felix writes it anew when it starts with bpfPolicyDebugEnabled: true`);
  }
}

export function createEndpointReader(root: FileTree | undefined): EndpointReader {
  let files = new Map<string, () => CalicoPolicy>();

  return (maps, links, programs, addressesOfPod) => {
    const [earlier, folder] = [files, root?.under(FOLDER)];
    files = new Map();
    // Every pod has a program, so its slot tells nothing. Without files it counts as one on another node does: as open.
    const listing = folder?.list("");
    const writesNoFiles = listing?.problem === "absent" || listing?.value?.length === 0;
    const { keys, values } = maps.readAll(LAYOUTS.devices);
    const { valueSize } = LAYOUTS.devices;
    const entries = new Map<number, Buffer>();
    for (let index = 0; 4 * index < keys.length; index++)
      entries.set(readU32(keys, 4 * index), values.subarray(index * valueSize, (index + 1) * valueSize));

    function policyIn(name: string): CalicoPolicy {
      if (folder === undefined) return readPolicy(folder, name);
      const read = earlier.get(name) ?? untilChanged(folder, name, () => readPolicy(folder, name));
      files.set(name, read);
      return read();
    }

    const endpoints: Endpoints = { devices: [], pods: [] };
    function add({ name, index, zone }: NetworkInterface, tables: Readonly<Record<keyof typeof SLOTS, BpfMap>>): void {
      const hooks = programs.filter(({ device }) => device === name).map(({ hook }) => hook);
      // Programs are listed only for external interfaces.
      if (zone === "loopback" || (zone === "external" && hooks.length === 0)) return;
      const entry = entries.get(index);
      if (entry === undefined && zone === "external")
        throw new Error(`${name} has its program, and no entry in ${LAYOUTS.devices.pins}`);
      if (entry === undefined || readU32(entry) & FLAG.leftAlone) return;
      for (const family of FAMILIES.filter((one) => readU32(entry) & FLAG[one])) {
        // Every device has slots. Only a program in one shows that there is a policy.
        const policyAt = (hook: keyof typeof SLOTS): CalicoPolicy | undefined => {
          const slot = entry.subarray(SLOTS[hook][family], SLOTS[hook][family] + 4);
          const isFilled = (readU32(slot) | 0) >= 0 && tables[hook].lookUp(slot) !== undefined;
          return isFilled ? policyIn(`${name}_${hook}_v${family}.json`) : undefined;
        };
        const policy = policyAt("ingress");
        if (readU32(entry) & FLAG.pod) {
          const addresses = addressesOfPod(index, family);
          const known = policy ?? { unread: `Felix has loaded none for ${name} yet` };
          endpoints.pods.push({ device: name, family, addresses, ...(!writesNoFiles && { policy: known }) });
        } else {
          const untracked = hooks.includes("xdp") ? policyAt("xdp") : undefined;
          endpoints.devices.push({ name, family, ...(policy && { policy }), ...(untracked && { untracked }) });
        }
      }
    }

    maps.open(LAYOUTS.policies, (ingress) =>
      maps.open(LAYOUTS.xdpPolicies, (xdp) => {
        for (const link of links) add(link, { ingress, xdp });
      }),
    );
    return endpoints;
  };
}
