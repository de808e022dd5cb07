import type { KubeProxySettings } from "../../../../collectors/kubernetes/facts.ts";
import { ALL_WORDS_SINCE, firstVersionTaking } from "../../../../collectors/kubernetes/proxy-version.ts";
import type { NetworkFacts } from "../../../../collectors/network/facts.ts";
import { familyOf } from "../../../../lib/ip/address.ts";
import { includesAddress } from "../../../../lib/ip/cidr.ts";
import { LINK_LOCAL, LOOPBACK } from "../../../../lib/ip/well-known.ts";
import { listed } from "../../../../lib/text.ts";
import type { ObservedScope } from "../../../exposure/types.ts";
import { restart } from "../../fixes/steps.ts";
import { plain } from "../../fixes/text.ts";
import type { RuleInput } from "../../rule.ts";
import { type Drift, driftClauses, type IntendedScope } from "../proxy.ts";
import { proxyHome, restartKubeProxy } from "./home.ts";
import { intendedScope, shownFamilies } from "./intended-scope.ts";

interface Difference {
  /** Addresses that take NodePorts and should not, and the reverse. */
  readonly extra: readonly string[];
  readonly missing: readonly string[];
  /** Ends the sentence "The kernel…". */
  readonly text: string;
}

interface Cause {
  readonly message: string;
  /** What to do before a restart. Left out where the scope has to be written anew. */
  readonly remedy?: string;
}

/** Container addresses come and go faster than kube-proxy looks, and its versions differ on link-local ones and ::1. */
function steadyAddresses({ interfaces }: NetworkFacts): string[] {
  return interfaces
    .filter(({ zone, up, name }) => up && zone !== "container" && !name.startsWith("kube-"))
    .flatMap(({ addresses }) => addresses.map(({ address }) => address))
    .filter((address) => address !== "::1" && !includesAddress(LINK_LOCAL, address));
}

function differenceOf(proxy: ObservedScope, intended: IntendedScope, network: NetworkFacts): Difference | undefined {
  const families = shownFamilies(proxy);
  const addresses = steadyAddresses(network).filter((address) => families.includes(familyOf(address)));
  const extra = addresses.filter((address) => proxy.addresses.includes(address) && !intended.takes(address));
  const missing = addresses.filter((address) => !proxy.addresses.includes(address) && intended.takes(address));
  const parts = driftClauses(extra, missing);
  if (parts.length > 0) return { extra, missing, text: parts.join(" and ") };
  const wide = proxy.wildcardFamilies.find((family) => !intended.wildcardFamilies.includes(family));
  return proxy.mode === "ipvs" || wide === undefined
    ? undefined
    : { extra, missing, text: `takes NodePorts on any IPv${wide} address the node may get` };
}

/** A word that this kube-proxy is too old for, or may be. Restarting it would then leave the node without one. */
function wordTooNew(settings: KubeProxySettings, version: number | undefined, hasDrifted: boolean): Cause | undefined {
  const needed = firstVersionTaking(settings.nodePortAddresses);
  const written = `[${settings.nodePortAddresses.join(", ")}] in ${plain(settings.source)}`;
  if (version === undefined) {
    return hasDrifted && needed >= ALL_WORDS_SINCE
      ? { message: `The kernel does not follow ${written}, with which only kube-proxy 1.${needed} or later starts` }
      : undefined;
  }
  // Settings that the kernel follows have been taken, whatever the version seems to be.
  if (version >= needed || (!hasDrifted && settings.origin !== "configmap")) return undefined;
  return { message: `kube-proxy 1.${version} cannot start with ${written}, which takes 1.${needed} or later` };
}

/** A setting that looks like a scope, and that no restart will put into effect. */
export function mistakeIn(settings: KubeProxySettings, place = plain(settings.source)): Required<Cause> | undefined {
  const source = plain(settings.source);
  const key = ["flags", "k3s", "rke2", "microk8s"].includes(settings.origin ?? "")
    ? "--nodeport-addresses"
    : "nodePortAddresses";
  const remedy = `In ${place}, list the CIDRs of both IP families under ${key}`;
  if (settings.invalid !== undefined) {
    const message = `kube-proxy cannot start with ${source}, because ${plain(settings.invalid)}`;
    return { message, remedy: `${remedy}, each with its prefix length` };
  }
  if (settings.nodePortAddresses.length > 0) return undefined;
  if (settings.ignoredKey?.startsWith("--")) {
    return {
      message: `kube-proxy ignores its ${plain(settings.ignoredKey)} flag, because --config overrides it`,
      remedy,
    };
  }
  if (settings.ignoredKey !== undefined) {
    const wrong = plain(settings.ignoredKey);
    const message = `kube-proxy ignores the key ${wrong} in ${source}: its scope is the top-level ${key}`;
    return { message, remedy: `${remedy}, remove ${wrong}` };
  }
  if (settings.bindAddress === undefined || !includesAddress(LOOPBACK, settings.bindAddress)) return undefined;
  return {
    message: `bindAddress is ${settings.bindAddress} in ${source}, but it binds nothing: only ${key} limits NodePorts`,
    remedy: `${remedy}, set bindAddress back to 0.0.0.0`,
  };
}

function driftCause(settings: KubeProxySettings, proxy: ObservedScope, { text }: Difference, place: string): Cause {
  const source = plain(settings.source);
  const scope = settings.nodePortAddresses.length > 0 ? listed(settings.nodePortAddresses, 4) : "no scope";
  const message = `The kernel ${text}, which is not what ${source} (${scope}) gives in ${proxy.mode} mode`;
  const remedy = settings.unused
    ? `kube-proxy runs without --config, so it never reads ${source}. Give it that file, or --nodeport-addresses`
    : `kube-proxy reads its settings only when it starts. Check that ${place} is what you want`;
  return { message, remedy };
}

export function drift({ facts, proxy: { scope: proxy } }: RuleInput): Drift | undefined {
  const { kubeProxy: settings, node, proxyVersion } = facts.kubernetes ?? {};
  if (settings === undefined || proxy === undefined || facts.network === undefined) return undefined;
  // A running process's flags cannot have been edited.
  const intended = settings.origin === "flags" ? undefined : intendedScope(settings, proxy, node);
  const difference = intended && differenceOf(proxy, intended, facts.network);
  const { place, apply } = proxyHome(facts);
  const cause =
    mistakeIn(settings, place) ??
    wordTooNew(settings, proxyVersion, difference !== undefined) ??
    (difference && driftCause(settings, proxy, difference, place));
  if (cause === undefined) return undefined;
  const { extra = [], missing = [] } = difference ?? {};
  const summary = `${cause.remedy}, then restart kube-proxy:`;
  const step = apply === undefined ? restartKubeProxy(summary, facts) : restart(summary, apply);
  return {
    message: `${cause.message}.`,
    addresses: difference && [...extra, ...missing],
    wouldClose: ({ address }) => extra.includes(address),
    restart: cause.remedy === undefined ? undefined : step,
  };
}
