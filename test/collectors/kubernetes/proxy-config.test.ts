import assert from "node:assert/strict";
import fc from "fast-check";
import { kubernetesFactsSchema } from "../../../collectors/kubernetes/facts.ts";
import { parseFlags, splitWords } from "../../../collectors/kubernetes/flags.ts";
import { settingsFromConfig, settingsFromConfigMap } from "../../../collectors/kubernetes/proxy-config.ts";
import { settingsFromFlags } from "../../../collectors/kubernetes/proxy-settings.ts";

const FILE = { origin: "file", source: "/etc/kube-proxy.yaml" };
const config = (text) => settingsFromConfig(FILE, text);

describe("kube-proxy's settings", () => {
  it("reads a config file", () => {
    const text = `
      bindAddress: 0.0.0.0
      clusterCIDR: 10.244.0.0/16, fd00:244::/56
      iptables: { localhostNodePorts: false }
      mode: ""
      nodePortAddresses: [127.0.0.1/8, "::1/128"]`;
    assert.deepEqual(JSON.parse(JSON.stringify(config(text))), {
      ...FILE,
      mode: "iptables",
      nodePortAddresses: ["127.0.0.1/8", "::1/128"],
      localhostNodePorts: false,
      clusterCidrs: ["10.244.0.0/16", "fd00:244::/56"],
    });
  });

  it("lets the last of two keys win, as when a scope is pasted above kubeadm's own null", () => {
    assert.deepEqual(config("nodePortAddresses: [127.0.0.0/8]\nnodePortAddresses: null").nodePortAddresses, []);
  });

  for (const [text, key] of [
    ["nodeportAddresses: [127.0.0.0/8]", "nodeportAddresses"],
    ["nodePortAddress: [127.0.0.0/8]", "nodePortAddress"],
    ["nodeport-addresses: 127.0.0.0/8", "nodeport-addresses"],
    ["iptables: { nodePortAddresses: [127.0.0.0/8] }", "iptables.nodePortAddresses"],
    ["iptables: { localhostNodePorts: true }\nnodePortAddresses: null", undefined],
  ]) {
    it(`finds ${key ?? "no"} ignored key in ${JSON.stringify(text)}`, () => assert.equal(config(text).ignoredKey, key));
  }

  it("says why kube-proxy would not start, and keeps what was meant", () => {
    const outcome = (text) => [config(text).invalid, config(text).nodePortAddresses];
    assert.deepEqual(outcome("nodePortAddresses: 127.0.0.0/8"), [
      "nodePortAddresses is not a list of CIDRs",
      ["127.0.0.0/8"],
    ]);
    assert.deepEqual(outcome("nodePortAddresses: [127.0.0.1, eth0]"), ['"127.0.0.1" is not a CIDR', ["127.0.0.1"]]);
    assert.deepEqual(outcome("nodePortAddresses: ["), ["it is not valid YAML", []]);
  });

  it("finds the config under any key of a ConfigMap, and none beside a lone kubeconfig", () => {
    const data = { config: "kind: KubeProxyConfiguration\nmode: ipvs", nodePortAddresses: "127.0.0.0/8" };
    assert.equal(settingsFromConfigMap({ data }).mode, "ipvs");
    assert.equal(settingsFromConfigMap({ data }).ignoredKey, "data.nodePortAddresses");
    assert.equal(settingsFromConfigMap({ data: { kubeconfig: "kind: Config" } }), undefined);
    assert.equal(settingsFromConfigMap({}), undefined);
  });

  it("reads flags in each way that they can be written", () => {
    const line = "kube-proxy --nodeport-addresses=10.0.0.0/8,fd00::/8 --nodeport_addresses '::1/128' --proxy-mode ipvs";
    const settings = settingsFromFlags(FILE, parseFlags(splitWords(`${line} --iptables-localhost-nodeports=false`)));
    assert.deepEqual(settings.nodePortAddresses, ["10.0.0.0/8", "fd00::/8", "::1/128"]);
    assert.deepEqual([settings.mode, settings.localhostNodePorts], ["ipvs", false]);
  });

  it("gives valid facts for any config or command line", () => {
    const key = fc.constantFrom("nodePortAddresses", "mode", "iptables", "clusterCIDR", "bindAddress", "__proto__");
    const flag = fc.constantFrom("--nodeport-addresses", "--bind-address", "--cluster-cidr", '"', "'", "\\\n");
    const text = fc.oneof(
      fc.string({ unit: "binary" }),
      fc.dictionary(key, fc.jsonValue()).map((value) => JSON.stringify(value)),
      fc.array(fc.oneof(flag, fc.string(), fc.ipV6())).map((words) => words.join(" ")),
    );
    const property = fc.property(text, (value) => {
      kubernetesFactsSchema.parse({ kubeProxy: config(value) });
      kubernetesFactsSchema.parse({ kubeProxy: settingsFromFlags(FILE, parseFlags(splitWords(value))) });
    });
    fc.assert(property, { seed: 1, numRuns: 1000 });
  });
});
