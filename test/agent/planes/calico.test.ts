import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { parsePolicyFile } from "../../../collectors/bpf/calico/policy-file.ts";
import { withLegacyRules } from "../../support/added-tables.ts";
import { CALICO_SCENES, calicoFacts, calicoFactsWithApi, calicoFolder } from "../../support/calico-scenes.ts";
import { scoreCaptured } from "../../support/captured-probes.ts";
import { claimFor } from "../../support/claims.ts";
import { findingsOf, reportOn } from "../../support/cluster-facts.ts";
import { PORTSCOPE, run } from "../../support/processes.ts";
import { scratch } from "../../support/scratch.ts";
import { parseAll } from "../../support/yaml.ts";
import { plan } from "../firewall/support.ts";

const claimOf = ({ ports }, port) =>
  claimFor(ports, { protocol: "tcp", address: "198.51.100.10", port, from: "outside" });

async function explain(facts, port) {
  const folder = scratch({ "node.json": JSON.stringify({ snapshotVersion: 2, ...facts }) });
  return (await run([PORTSCOPE, "explain", port, "--snapshot", join(folder, "node.json")])).stdout;
}

/** The node, after one replacement in the text of eth0's policy file. */
function withEditedPolicy(name, from, to) {
  const text = readFileSync(`${calicoFolder(name)}/policy/eth0_ingress_v4.json`, "utf8");
  assert.ok(text.includes(from));
  const facts = calicoFactsWithApi(name);
  const eth0 = facts.bpf.calico.devices.find((device) => device.name === "eth0" && device.family === 4);
  eth0.policy = parsePolicyFile(text.replace(from, to), false);
  return facts;
}

describe("Calico's eBPF data plane, from a snapshot", () => {
  for (const name of CALICO_SCENES) {
    it(`${name}: calls every real probe right`, async () => {
      const { complete, ports } = await reportOn(calicoFactsWithApi(name));
      assert.deepEqual([complete, scoreCaptured(calicoFolder(name), ports).wrong], [true, []]);
    });
  }

  it("with no API, misses only the addresses that may be ClusterIPs, and is incomplete only for those", async () => {
    const facts = calicoFacts("c333-hep-tiers");
    const report = await reportOn(facts);
    const { wrong } = scoreCaptured(calicoFolder("c333-hep-tiers"), report.ports);
    assert.deepEqual([report.complete, wrong.filter((line) => !/203\.0\.113\.|2001:db8:50:/.test(line))], [false, []]);
    assert.match(report.gaps[0].reason, /only the API tells which are ClusterIPs/);

    const calico = {
      ...facts.bpf.calico,
      frontEnds: facts.bpf.calico.frontEnds.filter(({ type }) => type !== "unsorted"),
    };
    assert.equal((await reportOn({ ...facts, bpf: { ...facts.bpf, calico } })).complete, true);
  });

  it("lists no ClusterIP, and takes bpfin.cali for no way in", async () => {
    const { ports } = await reportOn(calicoFactsWithApi("c332-default"));
    const paths = ports.flatMap(({ reach, indirect }) => [...reach, ...indirect]);
    assert.deepEqual(
      paths.filter((path) => /^(10\.96\.|fd00:96:)/.test(path.address) || path.interface.startsWith("bpf")),
      [],
    );
  });

  it("is in doubt only where a condition or a named port that it does not know could decide", async () => {
    for (const [from, to] of [
      ["If destPreNAT port is not within any of {30082}", "If the moon is not full"],
      ["any of the named ports {}", "any of the named ports {n:web}"],
    ]) {
      const report = await reportOn(withEditedPolicy("c332-hep-prednat", from, to));
      const udp = claimFor(report.ports, { protocol: "udp", address: "198.51.100.10", port: 30053, from: "outside" });
      assert.deepEqual([report.complete, claimOf(report, 30080), udp], [false, "unknown", false]);
    }
  });

  for (const [from, to, why] of [
    ['"error":""', '"error":"no space"', /failed to load/],
    ['action:\\"deny\\"', 'action:\\"shun\\"', /action is not known/],
    ["Rule MatchID", "Splitting program", /split/],
    ['"exit"', '"out"', /whole program/],
  ]) {
    it(`refuses a policy file with ${to}`, () =>
      assert.throws(() => withEditedPolicy("c332-hep-prednat", from, to), why));
  }

  it("explains a verdict by the entry and the rule that decided", async () => {
    assert.match(
      await explain(calicoFactsWithApi("c332-hep-prednat"), "tcp/30080"),
      /NodePort entry 198\.51\.100\.10:30080\/tcp in Calico's map cali_v4_nat_fe3 takes it\n +in Calico's preDNAT policy, rule 1 of GlobalNetworkPolicy drop-other-ingress denies it/,
    );
  });

  it("names the policy of a chain in the iptables mode, whose own name is a hash", async () => {
    const facts = withLegacyRules(calicoFacts("c332-default"), {
      mangle: [
        "-A PREROUTING -j cali-pi-_b5",
        '-A cali-pi-_b5 -p udp -m comment --comment "cali:YNZk" -m comment --comment "GlobalNetworkPolicy no-ssh ingress" -j DROP',
        '-A cali-pi-_b5 -p tcp -m comment --comment "cali:cznV" -j DROP',
      ],
    });
    assert.match(await explain(facts, "tcp/2222"), /-j DROP {2}# of GlobalNetworkPolicy no-ssh/);
  });
});

describe("advice under Calico's eBPF data plane", () => {
  const scopeFix = async (facts) =>
    (await findingsOf("nodeport-unscoped", facts))[0].steps.find(({ id }) => id === "calico-policy");

  it("is a preDNAT policy with harmless HostEndpoints, and says what that leaves open", async () => {
    const { summary, text } = await scopeFix(calicoFactsWithApi("c332-default"));
    assert.match(summary, /first HostEndpoint denies all.*leaves tcp\/30097 open/);
    const [{ spec }, ...endpoints] = parseAll(text);
    assert.deepEqual([spec.preDNAT, spec.applyOnForward], [true, true]);
    const nets = spec.ingress.flatMap(({ destination }) => destination.nets);
    assert.deepEqual([nets.includes("198.51.100.10/32"), nets.includes("10.77.0.10/32")], [true, false]);
    assert.deepEqual(
      endpoints.map((one) => [one.spec.interfaceName, one.spec.profiles]),
      ["eth0", "eth1"].map((name) => [name, ["projectcalico-default-allow"]]),
    );
  });

  it("adds no HostEndpoint where there is one, and no policy that it could not walk", async () => {
    const facts = calicoFactsWithApi("c332-hep-normal");
    assert.doesNotMatch(JSON.stringify(await scopeFix(facts)), /first HostEndpoint|kind: HostEndpoint/);
    for (const device of facts.bpf.calico.devices) device.policy = { unread: "it is gone" };
    assert.equal(await scopeFix({ ...facts }), undefined);
  });

  it("prints no firewall rule for what netfilter never sees, and one for a hostPort", async () => {
    const findings = await findingsOf("unexpected-port", calicoFactsWithApi("c332-default"));
    const fixOf = (port) => findings.find(({ id }) => id.includes(`/tcp/${port}/`)).fix;
    assert.deepEqual(
      [8444, 8081].map((port) => [/preDNAT: true/.test(fixOf(port)), /nft /.test(fixOf(port))]),
      [
        [true, false],
        [false, true],
      ],
    );
  });

  it("takes no scope from a kube-proxy that is gone", async () => {
    const facts = calicoFactsWithApi("c332-default");
    facts.kubernetes.kubeProxy = {
      source: "configmap",
      mode: "iptables",
      nodePortAddresses: ["10.77.0.0/24"],
      clusterCidrs: [],
    };
    assert.equal((await reportOn(facts)).nodePorts.expected, undefined);
  });

  it("has the generated firewall list the NodePorts that it cannot close", async () => {
    const { remains } = await plan(calicoFactsWithApi("c332-default"), {
      nodePorts: { scope: "loopback" },
    });
    assert.match(
      remains.find(({ port, kind }) => port === 30080 && kind === "nodeport").reason,
      /^Calico forwards it before/,
    );
  });

  const keeping = (name, isKept) => {
    const facts = calicoFactsWithApi(name);
    facts.bpf.calico.devices = facts.bpf.calico.devices.filter(isKept);
    return facts;
  };
  for (const [what, facts, subjects] of [
    ["no host policy", () => calicoFactsWithApi("c332-ipv4-only"), []],
    ["a preDNAT policy", () => calicoFactsWithApi("c332-hep-prednat"), ["failsafe"]],
    ["an ordinary policy", () => calicoFactsWithApi("c332-hep-normal"), ["failsafe", "nodeport"]],
    ["IPv6 off", () => keeping("c332-hep-prednat", ({ family }) => family === 4), ["failsafe", "ipv6"]],
    ["eth0 left out", () => keeping("c332-hep-prednat", ({ name }) => name !== "eth0"), ["failsafe", "interface"]],
  ]) {
    it(`says what gets past the host policy with ${what}`, async () => {
      const ids = (await findingsOf("host-policy-bypass", facts())).map(({ id }) => id.split("/")[1]);
      assert.deepEqual(ids.sort(), subjects);
    });
  }
});
