// Reports built by hand, for what reads a report and does not care where it came from.
import { withFindingIds } from "../../agent/report/upgrade.ts";
import { COLLECTOR_NAMES } from "../../collectors/registry.ts";

const PLACES = {
  lo: { address: "127.0.0.1", interface: "lo", zone: "loopback" },
  eth0: { address: "198.51.100.10", interface: "eth0", zone: "external" },
  eth1: { address: "10.77.0.10", interface: "eth1", zone: "external" },
};

/** From a verdict, or a list of sources, for each of `lo`, `eth0` and `eth1`. */
export function reachOf(verdicts) {
  return Object.entries(verdicts).map(([name, verdict]) =>
    Array.isArray(verdict)
      ? { ...PLACES[name], verdict: "restricted", sources: verdict }
      : { ...PLACES[name], verdict },
  );
}

export function aPort(port, changes = {}) {
  return {
    protocol: "tcp",
    port,
    kind: "socket",
    evidence: "observed",
    binds: ["0.0.0.0"],
    wildcard: true,
    exposure: "public",
    expected: true,
    owner: { pid: 700, process: "sshd", exe: "/usr/sbin/sshd", user: "root", unit: "ssh.service" },
    reach: reachOf({ lo: "open", eth0: "open", eth1: "open" }),
    indirect: [],
    ...changes,
  };
}

export function aFinding({ protocol, port, owner }, changes = {}) {
  const { rule = "wildcard-bind", fix = "Bind it to one address." } = changes;
  return {
    id: `${rule}/${protocol}/${port}/${owner.service ?? owner.unit}`,
    rule,
    severity: "warning",
    certain: true,
    protocol,
    port,
    owner,
    message: `Port ${port} answers on every address.`,
    fix,
    steps: [{ id: "at-owner", kind: "setting", summary: fix, text: fix, undo: "Put it back." }],
    ...changes,
  };
}

/** Every collector is `ok`, but for those named. */
export function collectorsWith(statuses = {}) {
  return COLLECTOR_NAMES.map((name) => {
    const status = statuses[name] ?? "ok";
    return status === "failed" || status === "partial"
      ? { name, status, detail: "Run it with sudo." }
      : { name, status };
  });
}

/** Its ports name the findings that have their number and owner. */
export function aReport(changes = {}) {
  return {
    schemaVersion: 1,
    collectedAt: "2026-01-31T09:00:00.000Z",
    version: "0.1.0",
    node: { name: "node-a", os: "Debian GNU/Linux 12", kernel: "6.1.0", selinux: "enforcing" },
    complete: true,
    collectors: collectorsWith(),
    nodePorts: { observed: [] },
    ports: [],
    findings: [],
    ...changes,
    ...(changes.ports && changes.findings && { ports: withFindingIds(changes.ports, changes.findings) }),
  };
}

/** `count` NodePorts from 30000 up, each of its own Service and out of scope. */
export function crowdedReport(count) {
  const ports = Array.from({ length: count }, (_, index) =>
    aPort(30000 + index, {
      kind: "nodeport",
      binds: [],
      expected: false,
      owner: { namespace: "shop", service: `web-${index}` },
    }),
  );
  const findings = ports.map((port) => aFinding(port, { rule: "nodeport-out-of-scope", severity: "critical" }));
  return aReport({ ports, findings });
}

export const HOSTILE_TEXT = `=1+1;@x,"q"' \\ \x1b[2J\x9b\r\n\u202e\0\ud800\uffff</td></pre>]]><script>window.ran=1</script><img src=x>&amp;`;

/** A report with `text` in every field that someone else chooses. */
export function hostileReport(text = HOSTILE_TEXT) {
  const keys = ["process", "exe", "user", "unit", "container", "namespace", "workload", "service", "selinuxType"];
  const port = aPort(8080, {
    expected: false,
    owner: Object.fromEntries(keys.map((key) => [key, text])),
    approval: { source: text, reason: text, approver: text, expires: text },
    reach: [{ ...PLACES.eth0, interface: text, verdict: "unknown", reason: text }],
  });
  return aReport({
    version: text,
    node: { name: text, os: text, kernel: text, selinux: "disabled" },
    complete: false,
    collectors: [{ name: "netfilter", status: "failed", detail: text }],
    nodePorts: { mode: text, expected: [text], observed: [] },
    ports: [port],
    findings: [aFinding(port, { message: text, fix: `${text}\n  ${text}` })],
  });
}

/** A report without the fields that are added to one of an earlier release as it is read. */
export function asStored({ ports, findings, ...report }, { hadSteps }) {
  const asWritten = ({ id: _id, alternative: _alternative, caution: _caution, ...step }) => step;
  return {
    ...report,
    ports: ports.map(({ findings: _ids, ...port }) => port),
    findings: findings.map(({ steps, ...finding }) =>
      hadSteps ? { ...finding, steps: steps.map(asWritten) } : finding,
    ),
  };
}
