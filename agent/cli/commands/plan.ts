import type { KubeProxySettings } from "../../../collectors/kubernetes/facts.ts";
import { ON_REQUEST } from "../../../collectors/registry.ts";
import { InputError } from "../../../lib/errors.ts";
import { painter, printable } from "../../../lib/text.ts";
import { defineCommand } from "../command.ts";
import { EXIT, exitCodeOf } from "../exit-code.ts";
import { NODE_FLAGS, OUTPUT_FLAGS, POLICY_FLAGS } from "../flags.ts";
import { colourFor, emit, readNode } from "./common.ts";

async function readProxySettings(path: string): Promise<KubeProxySettings> {
  const { readManifests } = await import("../../manifests/read.ts");
  const [first, second] = (await readManifests([path], "default")).proxyConfigs;
  if (first !== undefined && second === undefined) return first.value;
  throw new InputError(`${printable(path)} must hold one KubeProxyConfiguration, by itself or in a ConfigMap.`);
}

export const plan = defineCommand({
  word: "plan",
  operands: [],
  summary: "Tell what a change of rules would open and close, and make none",
  example: "plan --nft /etc/nftables.conf",
  flags: [...POLICY_FLAGS, ...OUTPUT_FLAGS, "fail-on", "snapshot", ...NODE_FLAGS],
  ownFlags: {
    nft: { kind: "value", summary: "A file for nft -f, or - for standard input" },
    iptables: { kind: "value", summary: "A file for iptables-restore" },
    ip6tables: { kind: "value", summary: "A file for ip6tables-restore" },
    noflush: { kind: "switch", summary: "Keep the rules that those two tables have" },
    "kube-proxy": { kind: "value", summary: "A KubeProxyConfiguration, or its ConfigMap" },
  },
  formats: ["table", "json"],
  async run({ settings, flags }) {
    const { RULE_TOOLS, readRuleFile } = await import("../../plan/rule-files.ts");
    const paths = [...RULE_TOOLS, "kube-proxy" as const].flatMap((name) => flags.text(name) ?? []);
    if (paths.length === 0)
      throw new InputError("Name the change, with --nft, --iptables, --ip6tables or --kube-proxy.");
    if (paths.filter((path) => path === "-").length > 1) throw new InputError("Only one file can be standard input.");
    const policy = await (await import("../../audit/load-policy.ts")).loadPolicy(settings.policy);
    const files = [];
    for (const tool of RULE_TOOLS) {
      const path = flags.text(tool);
      if (path !== undefined) files.push(await readRuleFile(tool, path));
    }
    const proxyFile = flags.text("kube-proxy");
    const kubeProxy = proxyFile === undefined ? undefined : await readProxySettings(proxyFile);
    const change = {
      files,
      kubeProxy,
      noflush: flags.isOn("noflush"),
      isElsewhere: settings.snapshotFile !== undefined,
    };

    const { facts, analyzer } = await readNode(settings, files.length > 0 ? ON_REQUEST : undefined);
    const forecast = await (await import("../../plan/plan.ts")).planChange(facts, analyzer, policy, change);
    const { forecastJson, forecastTable } = await import("../../plan/render.ts");
    const { cutsOff } = await import("../../plan/forecast.ts");
    const text =
      settings.output === "json" ? forecastJson(forecast) : forecastTable(forecast, painter(colourFor(settings)));
    await emit(settings, text, "private-if-new");
    return forecast.changes.some(cutsOff) ? EXIT.findings : exitCodeOf(forecast, settings.failOn);
  },
});
