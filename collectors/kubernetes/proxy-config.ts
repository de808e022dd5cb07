import type { V1ConfigMap } from "@kubernetes/client-node";
import type { KubeProxySettings } from "./facts.ts";
import { commaList } from "./flags.ts";
import { type Provenance, resemblesScopeKey, settingsOf } from "./proxy-settings.ts";
import { type Mapping, mappingOf, parseMapping, textOf } from "./yaml.ts";

const SCOPE_KEY = "nodePortAddresses";

/** kube-proxy only logs a key that it does not know: a misspelling, or the right one in a section. */
function ignoredKeyOf(config: Mapping): string | undefined {
  for (const [key, value] of Object.entries(config)) {
    if (key !== SCOPE_KEY && resemblesScopeKey(key)) return key;
    const nested = Object.keys(mappingOf(value) ?? {}).find(resemblesScopeKey);
    if (nested !== undefined) return `${key}.${nested}`;
  }
  return undefined;
}

/** A KubeProxyConfiguration, in YAML or JSON. */
export function settingsFromConfig(provenance: Provenance, text: string): KubeProxySettings {
  const config = parseMapping(text);
  if (config === undefined) return settingsOf(provenance, { nodePortAddresses: [], invalid: "it is not valid YAML" });
  const scope = config[SCOPE_KEY] ?? [];
  const localhost = mappingOf(config.iptables)?.localhostNodePorts;
  const isList = Array.isArray(scope) && scope.every((entry) => typeof entry === "string");
  const settings = settingsOf(provenance, {
    mode: textOf(config.mode),
    nodePortAddresses: isList ? scope : commaList(textOf(scope) ?? ""),
    localhostNodePorts: typeof localhost === "boolean" ? localhost : undefined,
    clusterCidr: textOf(config.clusterCIDR),
    bindAddress: textOf(config.bindAddress),
    ignoredKey: ignoredKeyOf(config),
    invalid: isList ? undefined : `${SCOPE_KEY} is not a list of CIDRs`,
  });
  for (const key of ["metricsBindAddress", "healthzBindAddress"] as const)
    if (textOf(config[key])) settings[key] = textOf(config[key]);
  return settings;
}

/** Installers differ in the key that they use, and some keep only a kubeconfig here. */
export function settingsFromConfigMap({ metadata, data = {} }: V1ConfigMap): KubeProxySettings | undefined {
  const text = data["config.conf"] ?? Object.values(data).find((value) => value.includes("KubeProxyConfiguration"));
  if (text === undefined) return undefined;
  const source = `ConfigMap kube-system/${metadata?.name ?? "kube-proxy"}`;
  const settings = settingsFromConfig({ origin: "configmap", source }, text);
  const besideTheFile = Object.keys(data).find(resemblesScopeKey);
  return { ...settings, ignoredKey: settings.ignoredKey ?? (besideTheFile && `data.${besideTheFile}`) };
}
