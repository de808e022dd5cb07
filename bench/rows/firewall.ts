import assert from "node:assert/strict";
import { join } from "node:path";
import { PORTSCOPE } from "../../test/support/processes.ts";
import { scratch } from "../../test/support/scratch.ts";
import { overBaseline } from "../format.ts";
import { AUDIT, cpuTime, interleave } from "../measure.ts";
import { loadNodePorts, readCapture } from "./nodeports.ts";

const NODE_PORTS = 2000;
const MOST_AUDITS = 3;

/** Every other Service has an exception of its own, so that the table's sets are as broken up as they can be. */
function policyFor(services) {
  const exceptions = services
    .slice(0, NODE_PORTS)
    .filter((_, index) => index % 2 === 0)
    .map(({ metadata: { namespace, name } }, index) => {
      const scope = ["any", "loopback, private", "loopback, interface:eth1"][index % 3];
      return `    - { namespace: ${namespace}, service: ${name}, scope: [${scope}] }\n`;
    });
  return `version: 1\nnodePorts:\n  scope: [loopback]\n  services:\n${exceptions.join("")}`;
}

async function measureFirewall(node, dialect) {
  await loadNodePorts(node, dialect);
  const services = JSON.parse(readCapture("services.json.gz")).items.filter(({ spec }) => spec.type === "NodePort");
  const folder = scratch({
    "plain.yaml": policyFor([]).replace("  services:\n", ""),
    "many.yaml": policyFor(services),
  });
  const figures = {};
  for (const [file, what] of [
    ["plain.yaml", "all for loopback"],
    ["many.yaml", "1,000 excepted"],
  ]) {
    const flags = ["--policy", join(folder, file)];
    const firewall = [PORTSCOPE, "firewall", ...flags];
    // A fast proof counts only if it is about every port, and the kernel takes its table.
    const { rules, closes, keeps } = JSON.parse(await node.output([...firewall, "--output", "json"]));
    assert.ok(new Set([...closes, ...keeps].map(({ port }) => port)).size >= NODE_PORTS);
    await node.sh("nft --check -f -", rules);
    const { audit, proof } = await interleave(1, {
      audit: () => cpuTime(node, [...AUDIT, ...flags]),
      proof: () => cpuTime(node, firewall),
    });
    figures[`\`firewall\` over \`--audit\`, ${what}`] = overBaseline(proof, audit, MOST_AUDITS);
  }
  return figures;
}

const row = (dialect, like) => ({
  load: `As \`${like}\`, with a policy`,
  measure: ({ node }) => measureFirewall(node, dialect),
  fullOnly: true,
});

export const ROWS = {
  "firewall-iptables": row("iptables-nft", "iptables"),
  "firewall-nftables": row("nftables", "nftables"),
};
