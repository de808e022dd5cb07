// Where this node's kube-proxy takes its settings from, and how it is restarted.
import type { Facts } from "../../../../collectors/facts.ts";
import { type Distribution, distributionOf } from "../../../policy/profiles/signs.ts";
import type { Step } from "../../../report/steps.ts";
import { byHand, type Fix, restart, setting } from "../../fixes/steps.ts";
import { plain } from "../../fixes/text.ts";

export interface ProxyHome {
  /** Ends the sentence "Set this in…". */
  readonly place: string;
  /** The steps that set nodePortAddresses. `why` follows their first sentence. */
  edit(terms: readonly string[], why: string): Fix;
  /** The line that sets the mode there. */
  readonly iptablesMode: string;
  /** The command after which kube-proxy runs with the new settings. Left out where saving them is enough. */
  readonly apply?: string;
  /** The command that restarts it as it is, if that is another. */
  readonly restart?: string;
  /** The service whose operator alone can change its settings. */
  readonly managedBy?: string;
}

const ROLLOUT = "kubectl -n kube-system rollout restart daemonset kube-proxy";
/** The kubelet starts a static pod's container again. Deleting its mirror pod would do nothing. */
const STOP_CONTAINER = "crictl ps --quiet --name '^kube-proxy$' | xargs crictl stop";

function asList(terms: readonly string[]): string {
  return `[${terms.map((term) => `"${term}"`).join(", ")}]`;
}

function inFile(place: string, line: (terms: readonly string[]) => string, iptablesMode: string): ProxyHome {
  return { place, iptablesMode, edit: (terms, why) => [setting(`Set this in ${place}.${why}`, [line(terms)])] };
}

const inFlags = (place: string): ProxyHome =>
  inFile(place, (terms) => `--nodeport-addresses=${terms.join()}`, "--proxy-mode=iptables");

const inConfig = (place: string): ProxyHome =>
  inFile(place, (terms) => `nodePortAddresses: ${asList(terms)}`, "mode: iptables");

const KEEP_OTHER_ARGS = " If it has a kube-proxy-arg already, add to that list.";

function inRancher(product: string): ProxyHome {
  const home = inFile(
    `/etc/rancher/${product}/config.yaml`,
    (terms) => `kube-proxy-arg: ["nodeport-addresses=${terms.join()}"]`,
    "proxy-mode=iptables, under kube-proxy-arg",
  );
  return { ...home, edit: (terms, why) => home.edit(terms, KEEP_OTHER_ARGS + why) };
}

function inConfigMap(name: string, key: string, lasting = ""): ProxyHome {
  const home = inConfig(key);
  return {
    ...home,
    place: `ConfigMap kube-system/${name}`,
    apply: ROLLOUT,
    edit: (terms, why) => [
      byHand("Open kube-proxy's configuration:", [`kubectl -n kube-system edit configmap ${name}`]),
      ...home.edit(terms, why + lasting),
    ],
  };
}

function managed(service: string, firewall: string, command: string): ProxyHome {
  const summary = `${service} owns kube-proxy's settings, has none for nodePortAddresses, and puts back any edit. Limit the NodePorts with ${firewall}.`;
  return { ...inFlags("kube-proxy's flags"), edit: () => [setting(summary)], restart: command, managedBy: service };
}

function unitNamed(pattern: RegExp, { owners }: Facts): string | undefined {
  return Object.values(owners?.holders ?? {}).find(({ unit }) => pattern.test(unit ?? ""))?.unit;
}

function restartUnit(product: string, facts: Facts): string {
  const unit = unitNamed(new RegExp(`^${product}(-[\\w-]+)?\\.service$`), facts);
  return unit === undefined ? `systemctl try-restart '${product}*.service'` : `systemctl restart ${unit}`;
}

const HOMES: Readonly<Partial<Record<Distribution, (facts: Facts) => ProxyHome>>> = {
  eks: () =>
    inConfigMap(
      "kube-proxy-config",
      "its key config",
      " Update the add-on with --resolve-conflicts PRESERVE, or it is lost.",
    ),
  gke: () => managed("GKE", "a VPC firewall rule", STOP_CONTAINER),
  aks: () => managed("AKS", "a network security group", ROLLOUT),
  k3s: (facts) => ({ ...inRancher("k3s"), apply: restartUnit("k3s", facts) }),
  rke2: (facts) => ({ ...inRancher("rke2"), apply: restartUnit("rke2", facts), restart: STOP_CONTAINER }),
  microk8s: () => ({
    ...inFlags("/var/snap/microk8s/current/args/kube-proxy"),
    apply: "snap restart microk8s.daemon-kubelite",
  }),
  k0s: () => ({
    ...inConfig("spec.network.kubeProxy of each controller's k0s.yaml"),
    apply: `systemctl restart k0scontroller  # on each controller\n${ROLLOUT}`,
    restart: ROLLOUT,
  }),
  talos: () => ({
    ...inFile(
      "cluster.proxy.extraArgs of the control plane's machine configuration (if that has a KubeProxyConfig document, as from 1.14, give the list as its config.nodePortAddresses instead)",
      (terms) => `nodeport-addresses: "${terms.join()}"`,
      "mode: iptables, under cluster.proxy",
    ),
    apply: "talosctl upgrade-k8s --to \"$(kubectl version | sed -n 's/^Server Version: v//p')\"",
    restart: ROLLOUT,
  }),
};

/** A static pod bears its node's name. */
function howItRuns({ kubernetes, owners, node }: Facts): "static pod" | "DaemonSet" | "host" | undefined {
  const pod = kubernetes?.pods?.find(
    ({ namespace, workload }) => `${namespace}/${workload}` === "kube-system/kube-proxy",
  );
  if (pod !== undefined) return pod.workloadKind === "Pod" ? "static pod" : "DaemonSet";
  const holder = Object.values(owners?.holders ?? {}).find(({ process }) => process === "kube-proxy");
  if (holder === undefined) return undefined;
  if (holder.pod === `kube-proxy-${node.name.toLowerCase()}`) return "static pod";
  return holder.podUid === undefined && holder.pod === undefined ? "host" : "DaemonSet";
}

export function proxyHome(facts: Facts): ProxyHome {
  const settings = facts.kubernetes?.kubeProxy;
  const runs = howItRuns(facts);
  const origin = settings?.origin;
  const distribution = origin === "k3s" || origin === "rke2" || origin === "microk8s" ? origin : distributionOf(facts);
  // A cloud's signs also show on a cluster that someone built on its machines, which has kubeadm's ConfigMap or file.
  const isKubeadms = /(\/kube-proxy|\/kube-proxy\/config\.conf)$/.test(settings?.source ?? "");
  const isOnCloud = distribution === "eks" || distribution === "gke" || distribution === "aks";
  const known = distribution && !(isOnCloud && isKubeadms) ? HOMES[distribution]?.(facts) : undefined;
  if (known !== undefined) return known;

  const usesFlags = settings?.origin === "flags" || settings?.unused === true;
  const file = settings?.origin === "file" ? plain(settings.source) : undefined;
  if (runs === "static pod") {
    if (file !== undefined) return { ...inConfig(`the file that its pod mounts as ${file}`), apply: STOP_CONTAINER };
    return { ...inFlags("kube-proxy's manifest, under /etc/kubernetes/manifests"), restart: STOP_CONTAINER };
  }
  const unit = unitNamed(/^kube-proxy\.service$/, facts);
  const apply = unit === undefined ? ROLLOUT : `systemctl restart ${unit}`;
  if (usesFlags) return { ...inFlags("kube-proxy's flags"), apply };
  // In a DaemonSet's pod, the file is a copy of the ConfigMap.
  if (file !== undefined && runs !== "DaemonSet") return { ...inConfig(file), apply };
  const lasting = distribution === "kubespray" ? " Set kube_proxy_nodeport_addresses in the inventory too." : "";
  return { ...inConfigMap("kube-proxy", "config.conf", lasting), apply };
}

/** Restarts kube-proxy with the settings that it has. */
export function restartKubeProxy(summary: string, facts: Facts): Step {
  const home = proxyHome(facts);
  return restart(summary, home.restart ?? home.apply ?? ROLLOUT);
}

export function reviveKubeProxy(facts: Facts): Fix {
  return [
    restartKubeProxy("kube-proxy is not keeping this node's rules current. Read its log, then restart it:", facts),
    setting(
      "If it has been removed, or moved to another mode or iptables back end, clear what it left behind:",
      ["kube-proxy --cleanup"],
      "Start kube-proxy, which writes its rules again.",
    ),
  ];
}
