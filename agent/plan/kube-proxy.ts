// From a configuration of kube-proxy's to the node as it would be with it.
import type { Facts } from "../../collectors/facts.ts";
import type { KubeProxySettings } from "../../collectors/kubernetes/facts.ts";
import { firstVersionTaking } from "../../collectors/kubernetes/proxy-version.ts";
import type { Listener } from "../../collectors/sockets/facts.ts";
import { InputError } from "../../lib/errors.ts";
import { groupBy } from "../../lib/group.ts";
import { FAMILIES, type Family, familyOf, formatAddress, parseAddress } from "../../lib/ip/address.ts";
import { printable } from "../../lib/text.ts";
import type { Reachability } from "../exposure/reachability.ts";
import type { ServingProxy } from "../exposure/types.ts";
import { intendedScope } from "../rules/proxies/kube-proxy/intended-scope.ts";
import { type ProxyChange, type RuleMode, withProxyChange } from "../what-if/kube-proxy.ts";
import { Unknowable } from "./unknowable.ts";

/** The first release that has nftables mode with no feature gate. */
const NFTABLES_SINCE = 31;
const OWN_SERVERS = [
  { key: "metricsBindAddress", address: "127.0.0.1", port: 10249 },
  { key: "healthzBindAddress", address: "::", port: 10256 },
] as const;

type Bind = Pick<Listener, "address" | "port">;

const hasRules = (mode: string): mode is RuleMode => mode === "iptables" || mode === "nftables";

/** Why kube-proxy would not start, if it would not. */
function refusalOf(
  { invalid, mode, nodePortAddresses }: KubeProxySettings,
  version: number | undefined,
): string | undefined {
  if (invalid !== undefined) return invalid;
  if (!hasRules(mode) && mode !== "ipvs") return `it has no mode ${JSON.stringify(mode)}`;
  const needed = firstVersionTaking(nodePortAddresses);
  return version !== undefined && version < needed ? `its nodePortAddresses take 1.${needed} or later` : undefined;
}

/** An address, with or without a port. Go listens in both families on either wildcard. */
function bindOf(text: string | undefined, usual: Bind): Bind {
  if (text === undefined) return usual;
  const [, host = text, port = usual.port] = (parseAddress(text) ? null : /^\[?(.*?)\]?:(\d+)$/.exec(text)) ?? [];
  const parsed = parseAddress(host);
  return { address: parsed?.value ? formatAddress(parsed) : "::", port: Number(port) };
}

/** Its servers for metrics and health follow their settings, and those for a Service's health check the scope. */
function listenersAfter(
  facts: Facts,
  settings: KubeProxySettings,
  { addresses, healthCheckPorts }: ProxyChange,
): Listener[] {
  const moves = new Map<number, (sockets: readonly [Listener, ...Listener[]]) => Listener[]>();
  const isUnscoped = FAMILIES.every((family) => addresses[family] === undefined);
  // Beside one family's addresses, the other's wildcard cannot be bound.
  const healthAddresses = isUnscoped ? ["::"] : FAMILIES.flatMap((family) => addresses[family] ?? []);
  for (const port of healthCheckPorts)
    moves.set(port, ([socket]) => healthAddresses.map((address) => ({ ...socket, address, v6only: false })));
  for (const { key, ...usual } of OWN_SERVERS) {
    const [was, now] = [facts.kubernetes?.kubeProxy?.[key], settings[key]];
    if (was !== now)
      moves.set(bindOf(was, usual).port, ([socket]) => [{ ...socket, ...bindOf(now, usual), v6only: false }]);
  }
  const byPort = groupBy(facts.sockets?.listeners ?? [], ({ protocol, port }) => (protocol === "tcp" ? port : 0));
  return [...byPort].flatMap(([port, sockets]) => moves.get(port)?.(sockets) ?? sockets);
}

/** Throws an InputError if kube-proxy would not start, and `Unknowable` if the result would be a guess. */
export function withProxySettings(
  facts: Facts,
  { scope: observed }: ServingProxy,
  settings: KubeProxySettings,
): { facts: Facts; reachability: Reachability } {
  const { kubernetes, network, sockets } = facts;
  const version = kubernetes?.proxyVersion;
  const refusal = refusalOf(settings, version);
  if (refusal !== undefined)
    throw new InputError(printable(`kube-proxy would not start with ${settings.source}: ${refusal}.`));
  if (observed === undefined || network === undefined)
    throw new Unknowable("No rules of kube-proxy's were seen on this node, so its configuration cannot be tried.");
  const [from, to] = [observed.mode ?? "another proxy", settings.mode];
  if (!hasRules(from) || !hasRules(to))
    throw new Unknowable(
      `kube-proxy's iptables and nftables modes can be foretold, and ${hasRules(from) ? to : from} cannot.`,
    );
  if (to !== from && to === "nftables" && (version ?? NFTABLES_SINCE) < NFTABLES_SINCE)
    throw new Unknowable(`kube-proxy 1.${version} has no nftables mode, or only behind a feature gate.`);
  const intended = intendedScope(settings, { ...observed, mode: to }, kubernetes?.node);
  if (intended === undefined)
    throw new Unknowable(
      "NodePorts would answer on the Node's primary addresses, which only the API tells. Give --kubeconfig.",
    );

  const taken = network.interfaces
    .flatMap((link) => link.addresses.map(({ address }) => address))
    .filter(intended.takes);
  const takenIn = (family: Family): string[] | undefined =>
    intended.wildcardFamilies.includes(family)
      ? undefined
      : [...new Set(taken.filter((one) => familyOf(one) === family))];
  const change: ProxyChange = {
    from,
    to,
    addresses: { 4: takenIn(4), 6: takenIn(6) },
    servesLoopback: intended.takes("127.0.0.1"),
    healthCheckPorts: kubernetes?.services?.flatMap(({ healthCheckNodePort }) => healthCheckNodePort ?? []) ?? [],
  };
  const { origin, source } = kubernetes?.kubeProxy ?? settings;
  const configured = {
    ...facts,
    sockets: sockets && { ...sockets, listeners: listenersAfter(facts, settings, change) },
    kubernetes: { ...kubernetes, kubeProxy: { ...settings, origin, source } },
  };
  return withProxyChange(configured, change);
}
