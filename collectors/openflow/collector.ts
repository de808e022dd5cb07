import { codeOf, messageOf } from "../../lib/errors.ts";
import type { Collector, Reading } from "../collector.ts";
import type { NetworkFacts } from "../network/facts.ts";
import { type FileTree, required } from "../node/files.ts";
import type { HostFiles } from "../node/host-files.ts";
import type { OpenflowFacts } from "./facts.ts";
import { gatewayBridgesIn, uplinksOf, withoutCounters } from "./listings.ts";

/** Every OVN-Kubernetes node has this interface. */
export const MANAGEMENT_PORT = "ovn-k8s-mp0";
const RUN_FOLDER = "/run/openvswitch";

function unread(cause: string): Reading<never> {
  return { status: "partial", detail: `OVN-Kubernetes' flows were not read, so its ports are inferred: ${cause}` };
}

function remedyFor(error: unknown): string {
  return ["EACCES", "EPERM"].includes(codeOf(error) ?? "")
    ? "Run with sudo. Where Open vSwitch does not run as root, as on OpenShift, portscope also needs DAC_OVERRIDE."
    : `Check that ovs-vswitchd runs, with its pid file and socket in the node's ${RUN_FOLDER}.`;
}

async function readBridges(root: FileTree, sys: FileTree) {
  const { ask } = await import("./control.ts");
  const pid = Number.parseInt(required(root.document(`${RUN_FOLDER}/ovs-vswitchd.pid`, 1)), 10);
  const socket = root.path(`${RUN_FOLDER}/ovs-vswitchd.${pid}.ctl`);
  return Promise.all(
    gatewayBridgesIn(await ask(socket, "dpif/show")).map(async (bridge) => ({
      ...bridge,
      mac: required(sys.text(`class/net/${bridge.name}/address`)).trim(),
      listing: withoutCounters(await ask(socket, "bridge/dump-flows", bridge.name)),
    })),
  );
}

export function createOpenflowCollector({
  root,
  sys,
}: HostFiles): Collector<OpenflowFacts, { readonly network?: NetworkFacts | undefined }> {
  let last: { readonly key: string; readonly facts: OpenflowFacts } | undefined;
  return {
    async read({ network } = {}): Promise<Reading<OpenflowFacts>> {
      // /sys alone would not do: it may be missing, or be that of another network namespace.
      const isListed = network?.interfaces.some(({ name }) => name === MANAGEMENT_PORT);
      if (!isListed && sys.stat(`class/net/${MANAGEMENT_PORT}`).problem === "absent") return { status: "absent" };
      if (root === undefined) return unread("the node's files are out of reach. Give it SYS_PTRACE, or --path.rootfs.");
      try {
        const read = await readBridges(root, sys);
        if (read.length === 0) return unread("no bridge has a patch port to OVN. Check ovnkube and ovn-controller.");
        const unwired = read.find((bridge) => uplinksOf(bridge).length === 0);
        if (unwired)
          return unread(`the uplink of ${unwired.name} is no network device, such as a DPDK port or another bridge.`);
        const key = JSON.stringify(read);
        if (last?.key !== key) {
          const bridges = read.map(({ listing, ...bridge }) => ({
            ...bridge,
            flows: listing.split("\n").filter(Boolean).sort(),
          }));
          last = { key, facts: { bridges } };
        }
        return { status: "ok", facts: last.facts };
      } catch (error) {
        return unread(`${messageOf(error)}. ${remedyFor(error)}`);
      }
    },
  };
}
