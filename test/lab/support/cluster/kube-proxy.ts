import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { eventually } from "../../../support/eventually.ts";
import { scratch } from "../../../support/scratch.ts";
import { stringify } from "../../../support/yaml.ts";
import { LINKS } from "../testbed.ts";
import { kubeProxyConfig, kubeProxyConfigMap, serviceObjects } from "./objects.ts";
import { startServer } from "./server.ts";

// With any other values kube-proxy resizes the connection table, which all network namespaces share.
const LEAVE_CONNTRACK_ALONE = { maxPerCore: 0, min: 0, tcpCloseWaitTimeout: "0s", tcpEstablishedTimeout: "0s" };
const MACHINE_WIDE_SETTINGS = [
  "/proc/sys/net/netfilter/nf_conntrack_max",
  "/proc/sys/net/netfilter/nf_conntrack_buckets",
];
const readMachineWideSettings = () => MACHINE_WIDE_SETTINGS.map((path) => readFileSync(path, "utf8"));

let barrierPort = 40000;

/**
 * Gives a check that passes once the kernel has every change so far. kube-proxy sees changes in order, so we move
 * one ClusterIP Service, default/barrier, to a new port and look for that port in the rules of both families.
 */
async function raiseBarrier(cluster, mode) {
  const port = ++barrierPort;
  const [service, ...slices] = serviceObjects({ name: "barrier", targetPort: port });
  // The new name keeps the new endpoints from matching the old Service.
  for (const ports of [service.spec.ports, ...slices.map((slice) => slice.ports)]) ports[0].name = `port-${port}`;
  await cluster.apply(service, ...slices);
  const [ipv4, ipv6] = LINKS.pod.own;
  return async () => {
    const rules = await cluster.node.sh(mode === "nftables" ? "nft list ruleset" : "iptables-save; ip6tables-save");
    assert.ok(rules.includes(`${ipv4}:${port}`) && rules.includes(`[${ipv6}]:${port}`), "the rules are not in yet");
  };
}

/** Real kube-proxy with `settings` laid over its configuration. Resolves once its rules are in the kernel. */
export async function startKubeProxy(cluster, settings = {}, { configMap = true, flags = [] } = {}) {
  const configFile = join(scratch(), "config.conf");
  let running = null;
  let config = settings;

  const kubeProxy = {
    configFile,

    /** Starts it again after `stop`: with new settings, or else those it had. */
    async start(newSettings = config) {
      config = kubeProxyConfig({
        ...newSettings,
        clientConnection: { kubeconfig: cluster.adminKubeconfig },
        conntrack: LEAVE_CONNTRACK_ALONE,
      });
      writeFileSync(configFile, stringify(config));
      if (configMap) await cluster.apply(kubeProxyConfigMap(config));
      const before = readMachineWideSettings();
      const argv = [cluster.tool("kube-proxy"), `--config=${configFile}`, ...flags];
      running = await startServer(cluster.node, argv, await raiseBarrier(cluster, config.mode));
      assert.deepEqual(readMachineWideSettings(), before, "kube-proxy changed a machine-wide setting");
    },

    /** Its rules stay in the kernel. */
    stop: () => running.stop("SIGKILL"),

    /** `changes` are laid over the settings that it had. */
    async restart(changes = {}) {
      await kubeProxy.stop();
      await kubeProxy.start({ ...config, ...changes });
    },

    /** Changes the ConfigMap alone, as an operator does who forgets the restart. */
    editConfigMap: (changes) => cluster.apply(kubeProxyConfigMap({ ...config, ...changes })),

    /** Resolves once every Service change made so far is in the kernel. */
    synced: async () => eventually(await raiseBarrier(cluster, config.mode)),
  };
  await kubeProxy.start();
  return kubeProxy;
}
