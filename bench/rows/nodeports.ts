import { readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { startAgent, startWarmAgent } from "../agent.ts";
import { againstTarget, mebibytes, milliseconds, overBaseline } from "../format.ts";
import { AUDIT, checkAudit, cpuTime, interleave, median } from "../measure.ts";

const NODE_PORTS = 2000;

const DIALECTS = {
  "iptables-nft": { file: "iptables-nft.save.gz", restore: "iptables-nft-restore", dump: ["iptables-nft-save"] },
  nftables: { file: "nftables.nft.rules.gz", restore: "nft -f -", dump: ["nft", "-j", "list", "ruleset"] },
};

/** What kube-proxy wrote, or the API server listed, for 2,000 NodePort Services. */
export function readCapture(file) {
  return gunzipSync(readFileSync(new URL(`../../test/fixtures/rulesets/${file}`, import.meta.url))).toString();
}

export async function loadNodePorts(node, dialect) {
  const { file, restore } = DIALECTS[dialect];
  // The named counters that nfacct matches need do not exist in a new namespace.
  await node.sh(restore, readCapture(file).replace(/ -m nfacct --nfacct-name +\S+/g, ""));
  await node.sh("sysctl -qw net.ipv4.conf.all.route_localnet=1");
}

async function measureNodePorts(node, dialect) {
  const { dump } = DIALECTS[dialect];
  await loadNodePorts(node, dialect);
  await checkAudit(node, "nodeport", NODE_PORTS);
  const agent = await startWarmAgent(node);
  const { baseline, audit } = await interleave(3, {
    baseline: () => cpuTime(node, dump),
    audit: () => cpuTime(node, AUDIT),
  });
  return {
    [`\`--audit\`, over \`${dump.slice(0, 2).join(" ")}\``]: overBaseline(audit, baseline, 2.5),
    "A warm scan, over the same": overBaseline(await agent.scanTime(30), baseline, 0.05),
    "The agent's memory": againstTarget(agent.memory().resident, 128, mebibytes),
  };
}

/** The changed rule is one that every packet meets. */
async function measureChangingRules({ node }) {
  await loadNodePorts(node, "iptables-nft");
  await node.sh("iptables-nft -t raw -A PREROUTING -p tcp --dport 1 -j DROP");
  let port = 1;
  const changeRule = () => node.sh(`iptables-nft -t raw -R PREROUTING 1 -p tcp --dport ${++port} -j DROP`);
  const agent = await startAgent(node, { interval: "2s" });
  const scan = await agent.scanTime(3, changeRule);
  const latencies = await agent.latenciesDuring(agent.scanTime(2, changeRule));
  const { resident, peak } = agent.memory();
  return {
    "One scan": milliseconds(scan),
    "The agent's memory; its peak": [resident, peak].map(mebibytes).join("; "),
    "`/metrics` answers in; at worst": [median(latencies), Math.max(...latencies)].map(milliseconds).join("; "),
  };
}

const row = (dialect) => ({
  load: `The rules that kube-proxy wrote for 2,000 NodePorts, in ${dialect}`,
  measure: ({ node }) => measureNodePorts(node, dialect),
  fullOnly: true,
});

export const ROWS = {
  iptables: row("iptables-nft"),
  nftables: row("nftables"),
  changing: {
    load: "As `iptables`, with a rule of `raw` replaced before each scan",
    measure: measureChangingRules,
    fullOnly: true,
  },
};
