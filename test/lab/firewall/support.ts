import assert from "node:assert/strict";
import { join } from "node:path";
import { output, PORTSCOPE } from "../../support/processes.ts";
import { scratch } from "../../support/scratch.ts";
import { stringify } from "../../support/yaml.ts";
import { ruleTools } from "../support/rule-tools.ts";
import { send } from "../support/testbed.ts";

export const REMOVE = "nft delete table inet portscope_policy";

export function policyFlags(policy) {
  return ["--policy", join(scratch({ "policy.yaml": stringify({ version: 1, ...policy }) }), "policy.yaml")];
}

/** Generates the firewall on `node` and loads it. Gives its JSON, with the exit `code`. */
export async function loadFirewall(node, ...flags) {
  const { code, stdout, stderr } = await node.run([PORTSCOPE, "firewall", "--output=json", ...flags]);
  assert.ok(code === 0 || code === 1, `exit ${code}: ${stderr}`);
  const firewall = JSON.parse(stdout);
  await node.sh("nft -f -", firewall.rules);
  return { code, ...firewall };
}

/** The nft of Debian 11, 12 and 13 each load the file, in a namespace that is then discarded. */
export async function assertLoadsEverywhere(rules) {
  const programs = ["nft", ...["old", "new"].map((age) => join(ruleTools(age, ["nft"]), "nft"))];
  const file = join(scratch({ "firewall.nft": rules }), "firewall.nft");
  for (const nft of programs) await output(["unshare", "--net", nft, "-f", file]);
}

export const describeProbe = ({ protocol, address, port, from, source, sourcePort }) =>
  `${protocol} ${address} port ${port} from ${source ?? from}${sourcePort ? ` port ${sourcePort}` : ""}`;

/** Each probe must answer if it is `expected` to, and not otherwise. A silent one is asked again, more patiently. */
export async function assertAnswers(testbed, probes, context = "") {
  const first = await send(testbed, probes, 1);
  const isMissing = ({ expected, reachable }) => expected && !reachable;
  const second = first.some(isMissing) ? await send(testbed, first.filter(isMissing), 6) : [];
  const faults = [
    ...first
      .filter(({ expected, reachable }) => reachable && !expected)
      .map((probe) => `answers: ${describeProbe(probe)}`),
    ...second.filter(isMissing).map((probe) => `silent: ${describeProbe(probe)}`),
  ];
  assert.ok(faults.length === 0, `${faults.join("\n")}\n${context}`);
}

/** Every combination, as probes that are `expected` to answer or not. */
export function probes(expected, senders, addresses, ports, protocol = "tcp") {
  return senders.flatMap((from) =>
    addresses.flatMap((address) => ports.map((port) => ({ protocol, address, port, from, expected }))),
  );
}
