// Folders of reports, for what reads many nodes.
import { aFinding, aPort, aReport, collectorsWith } from "./reports.ts";
import { scratch } from "./scratch.ts";

const approved = (port, process, reason, changes = {}) =>
  aPort(port, {
    owner: { process, unit: `${process}.service` },
    approval: { source: "policy.yaml:3", reason, approver: "platform-team", expires: "2027-06-30" },
    ...changes,
  });
const EVERYWHERE = [
  approved(22, "sshd", "Administration"),
  approved(9100, "node_exporter", "Host metrics", { exposure: "private" }),
];
const ROLES = {
  web: [80, 443].map((port) => approved(port, "nginx", "The shop's front end")),
  db: [approved(5432, "postgres", "Primary database, for the web nodes", { exposure: "private" })],
  queue: [approved(5672, "rabbitmq", "Order queue", { exposure: "private" })],
};
export const REDIS = aPort(6379, { expected: false, owner: { process: "redis", unit: "redis.service" } });

/** Nodes of three roles. `web-2` also has Redis open, under another policy, and a fleet of over 50 has a blind node. */
export function fleetFolder(count) {
  const reports = Array.from({ length: count }, (_, index) => {
    const role = ["db", "web", "web", "queue"][index % 4];
    return aReport({
      node: { ...aReport().node, name: `${role}-${index}` },
      policy: { hash: index === 2 ? "77b0" : "3f1c" },
      ports: [...EVERYWHERE, ...ROLES[role], ...(index === 2 ? [REDIS] : [])],
      findings: index === 2 ? [aFinding(REDIS, { severity: "critical" })] : [],
      ...(index === 50 && { complete: false, collectors: collectorsWith({ netfilter: "failed" }) }),
    });
  });
  return scratch(Object.fromEntries(reports.map((report) => [`${report.node.name}.json`, JSON.stringify(report)])));
}
