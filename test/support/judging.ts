import { join } from "node:path";
import { judge } from "../../agent/audit/judge.ts";
import { loadPolicy } from "../../agent/audit/load-policy.ts";
import { coverageOf } from "../../agent/report/coverage.ts";
import { listReport } from "../../agent/report/listing.ts";
import { COLLECTOR_NAMES } from "../../collectors/registry.ts";
import { scratch } from "./scratch.ts";

export const PUBLIC = "198.51.100.10";
export const PUBLIC6 = "2001:db8:1::10";
export const PRIVATE = "10.77.0.10";
export const LOOPBACK = "127.0.0.1";
export const POD_BRIDGE = "10.244.0.1";

const HELD = {
  [LOOPBACK]: { interface: "lo", zone: "loopback", prefixLength: 8 },
  [PUBLIC]: { interface: "eth0", zone: "external", prefixLength: 24 },
  [PUBLIC6]: { interface: "eth0", zone: "external", prefixLength: 64 },
  [PRIVATE]: { interface: "eth1", zone: "external", prefixLength: 24 },
  [POD_BRIDGE]: { interface: "cni0", zone: "container", prefixLength: 24 },
};

/** Verdicts by address as `reach`. A list of CIDRs stands for `restricted`. */
export function reachOf(verdicts) {
  return Object.entries(verdicts).map(([address, verdict]) => ({
    address,
    interface: HELD[address].interface,
    zone: HELD[address].zone,
    ...(Array.isArray(verdict) ? { verdict: "restricted", sources: verdict } : { verdict }),
  }));
}

export const everywhere = (verdict) => Object.fromEntries(Object.keys(HELD).map((address) => [address, verdict]));

/** A wildcard socket that is open everywhere, unless `changes` say otherwise. `bind` makes it a specific one. */
export function exposedPort(port, owner, { bind = undefined, verdicts = undefined, insight = {}, ...changes } = {}) {
  return {
    protocol: "tcp",
    port,
    kind: "socket",
    evidence: "observed",
    binds: [bind ?? "0.0.0.0"],
    wildcard: bind === undefined,
    exposure: "public",
    owner,
    reach: reachOf(verdicts ?? (bind ? { [bind]: "open" } : everywhere("open"))),
    indirect: [],
    insight: { wildcardFamilies: [], ownerUnknown: false, targets: [], pastFirewall: [], takenOver: [], ...insight },
    ...changes,
  };
}

export const nodePort = (port, name, changes = {}) => {
  const [namespace, service] = name.split("/");
  return exposedPort(port, { namespace, service }, { kind: "nodeport", binds: [], ...changes });
};

/** The facts of a node with the addresses above. `statuses` are by collector, and `devices` are more interfaces. */
export function nodeFacts({ statuses = {}, devices = [], ...changes } = {}) {
  const held = Object.entries(HELD);
  const interfaces = [...new Set([...held.map(([, place]) => place.interface), ...devices])].map((name) => {
    const own = held.filter(([, place]) => place.interface === name);
    return {
      name,
      up: true,
      zone: own[0]?.[1].zone ?? "container",
      addresses: own.map(([address, { prefixLength }]) => ({ address, prefixLength })),
    };
  });
  const defaultRoute = {
    family: 4,
    table: 254,
    type: "unicast",
    destination: "0.0.0.0/0",
    metric: 0,
    interfaces: ["eth0"],
  };
  return {
    collectedAt: "2027-01-15T09:00:00Z",
    node: { name: "node-a", os: "Debian GNU/Linux 12", kernel: "6.1.0" },
    collectors: COLLECTOR_NAMES.map((name) => ({ name, status: statuses[name] ?? "ok" })),
    sockets: { listeners: [], ephemeralPorts: [32768, 60999] },
    selinux: { mode: "disabled", labels: {} },
    network: { interfaces, routes: [defaultRoute] },
    ...changes,
  };
}

export const policyFile = (text) => join(scratch({ "policy.yaml": text }), "policy.yaml");
export const policyFrom = (text) => loadPolicy({ file: policyFile(text) });
/** The policy that has these lines below its version. */
export const policyWith = (text = "") => policyFrom(`version: 1\n${text}`);

/** A node with `ports` that a test made up. `scope` is where the kernel shows that NodePorts are taken. */
export function notWalked(facts, ports, firewall = "none", scope = undefined) {
  const proxy = { name: facts.kubernetes?.dataPlane ?? "kube-proxy", isPlaneRead: false, scope };
  const reachability = {
    ruleset: { tables: [] },
    byInterface: [],
    namedUdpPorts: [],
    nodePorts: [],
    topology: { ingresses: [] },
    proxy,
  };
  return { ports, proxy, firewall, coverage: coverageOf(facts), reachability };
}

/** The report on `ports`. `policy` is YAML without its version line. */
export async function judged(
  ports,
  { policy = undefined, scope = undefined, proxy = undefined, firewall = "none", ...facts } = {},
) {
  const file = policy === undefined ? undefined : policyFile(`version: 1\n${policy}`);
  const given = nodeFacts(facts);
  return listReport(
    judge(given, notWalked(given, ports, firewall, proxy), await loadPolicy({ file, nodePortScope: scope })),
  );
}

/** Each finding as `severity id`, with a `?` after an uncertain one. */
export const summary = ({ findings }) =>
  findings.map(({ severity, id, certain }) => `${severity} ${id}${certain ? "" : "?"}`);

export const findingsOn = async (ports, options = {}) => summary(await judged(ports, options));

/** The lines of a fix that are there to be pasted. */
export const pasted = ({ fix }) => fix.split("\n").flatMap((line) => (line.startsWith("  ") ? line.slice(2) : []));
