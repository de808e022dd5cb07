// test/vm/ovn.test.ts runs such a fix against a real Open vSwitch.

import assert from "node:assert/strict";
import { audit } from "../../../../agent/audit/audit.ts";
import { ruleInput } from "../../../../agent/audit/judge.ts";
import { loadPolicy } from "../../../../agent/audit/load-policy.ts";
import { expose } from "../../../../agent/exposure/expose.ts";
import { RULES } from "../../../../agent/rules/index.ts";
import { withDrops, withLegacyRules } from "../../../support/added-tables.ts";
import { markingByChance } from "../../../support/intricate.ts";
import { policyFile } from "../../../support/judging.ts";
import { ovnFacts } from "../../../support/ovn-scenes.ts";

const policyOf = (text = "") => loadPolicy({ file: policyFile(`version: 1\n${text}`) });
const problemsOf = (name, facts, policy) =>
  RULES.find((rule) => rule.name === name).check(ruleInput(facts, expose(facts), policy));
const dropsOf = (problems) => problems.flatMap(({ fix }) => fix.flatMap((step) => step.drops ?? []));
const raised = (name, facts, policy) =>
  audit(facts, policy).findings.filter(({ rule, severity }) => rule === name && severity !== "info");
const openOn = (facts, port) =>
  expose(facts)
    .ports.filter((entry) => entry.port === port)
    .flatMap(({ reach }) => reach.filter(({ zone, verdict }) => zone === "external" && verdict === "open"))
    .map(({ address }) => address);

describe("a fix on an OVN-Kubernetes node", () => {
  const PRIVATE_LINK = "nodePorts: { scope: [10.77.0.0/24, 'fd00:77::/64'] }";

  for (const [scene, name, policyText] of [
    ["ovn11-shared-default", "unexpected-port"],
    ["ovn11-shared-input-drop", "firewall-bypass"],
    ["ovn11-shared-raw-drop", "firewall-bypass"],
    ["master-openshift-like", "nodeport-out-of-scope", PRIVATE_LINK],
    ["master-local-default", "nodeport-out-of-scope", PRIVATE_LINK],
  ]) {
    it(`settles ${name} on ${scene}, and would not without the uplink's chain`, async () => {
      const [facts, policy] = [ovnFacts(scene), await policyOf(policyText)];
      const drops = dropsOf(problemsOf(name, facts, policy));
      const inHost = drops.filter(({ uplink }) => uplink === undefined);
      assert.deepEqual(raised(name, withDrops(facts, drops), policy), []);
      assert.notDeepEqual(raised(name, withDrops(facts, inHost), policy), []);
    });
  }

  it("adds no chain on the uplink where netfilter sees the packets", async () => {
    const policy = await policyOf();
    const local = dropsOf(problemsOf("unexpected-port", ovnFacts("ovn11-local-default"), policy));
    const sockets = dropsOf(problemsOf("wildcard-bind", ovnFacts("ovn11-shared-default"), policy));
    for (const drops of [local, sockets])
      assert.deepEqual([...new Set(drops.map(({ uplink }) => uplink))], [undefined]);
  });

  it("keeps a later Service to the scope, in a protocol that has no NodePort yet", async () => {
    const [later, now] = [ovnFacts("ovn11-shared-default"), ovnFacts("ovn11-shared-default")];
    const [bridge] = now.openflow.bridges;
    bridge.flows = bridge.flows.filter((flow) => !/udp6?,.*tp_dst=30\d{3},/.test(flow));
    now.kubernetes.services = now.kubernetes.services.filter(({ ports }) => ports[0].protocol !== "udp");
    const drops = dropsOf(problemsOf("nodeport-out-of-scope", now, await policyOf(PRIVATE_LINK)));
    assert.ok(openOn(later, 30053).includes("198.51.100.10"));
    // The scope takes in eth1's addresses, and with them that link's broadcast, anycast and multicast.
    assert.deepEqual(openOn(withDrops(later, drops), 30053), [
      ...["10.77.0.10", "10.77.0.255", "255.255.255.255"],
      ...["fd00:77::10", "fd00:77::", "fe80::", "ff02::1"],
    ]);
    assert.deepEqual(raised("nodeport-out-of-scope", withDrops(later, drops), await policyOf(PRIVATE_LINK)), []);
  });

  it("spares a Service that the policy lets be wider, and a host's socket in the NodePort range", async () => {
    const facts = ovnFacts("ovn11-shared-default");
    const policy = await policyOf(
      "nodePorts: { scope: 10.77.0.0/24, services: { service: web, namespace: default, scope: any } }",
    );
    const fixed = withDrops(facts, dropsOf(problemsOf("nodeport-out-of-scope", facts, policy)));
    assert.deepEqual(openOn(fixed, 30086), ["10.77.0.10"]);
    for (const port of [30080, 30099]) {
      assert.ok(openOn(facts, port).includes("198.51.100.10"));
      assert.deepEqual(openOn(fixed, port), openOn(facts, port));
    }
  });

  it("names no setting that OVN-Kubernetes lacks or ignores", async () => {
    const facts = ovnFacts("ovn11-shared-input-drop");
    facts.kubernetes.services = facts.kubernetes.services.filter(({ name }) => name !== "web");
    for (const text of [undefined, PRIVATE_LINK]) {
      const fixes = audit(facts, await policyOf(text)).findings.map(({ fix }) => fix);
      assert.doesNotMatch(fixes.join("\n"), /kube-proxy|nodePortAddresses|(?<!ignores )loadBalancerSourceRanges/);
    }
  });

  async function fixOfLoadBalancer(change) {
    const facts = ovnFacts("ovn11-shared-default");
    change(facts);
    return audit(facts, await policyOf()).findings.find(({ port }) => port === 8444).fix;
  }

  it("gives no rule that would leave the port open", async () => {
    const fix = await fixOfLoadBalancer(({ openflow }) => {
      openflow.bridges[0].ports.find(({ name }) => name === "eth0").name = "eth'0";
    });
    assert.match(fix, /would not close this: OVN-Kubernetes takes the packets/);
    assert.doesNotMatch(fix, /nft|iptables/);
  });

  it("gives no rule where the node's rules are too intricate to try it, and says so", async () => {
    const facts = withLegacyRules(ovnFacts("ovn11-shared-default"), { mangle: markingByChance("PREROUTING") });
    const { fix } = audit(facts, await policyOf()).findings.find(({ port }) => port === 22);
    assert.match(fix, /No firewall rule is suggested: the rules have too many cases/);
  });

  it("gives no rule for a port that is only inferred", async () => {
    const fix = await fixOfLoadBalancer((facts) => delete facts.openflow);
    assert.match(fix, /No firewall rule is suggested: OVN-Kubernetes was not read/);
    assert.doesNotMatch(fix, /nft|iptables/);
  });
});
