import assert from "node:assert/strict";
import { audit } from "../../../agent/audit/audit.ts";
import { isGeneratedTable } from "../../../collectors/netfilter/generated-table.ts";
import { CILIUM_SCENES, ciliumFactsWithApi } from "../../support/cilium-scenes.ts";
import { reachFindings } from "../../support/firewall.ts";
import { OVN_SCENE_NAMES, ovnFacts } from "../../support/ovn-scenes.ts";
import { assertRandomPoliciesHold, loaded, numbers, plan, policyOf } from "./support.ts";

const ON_LOOPBACK = { nodePorts: { scope: "loopback" } };
const excepting = (service) => ({
  nodePorts: { scope: "loopback", services: [{ namespace: "default", service, scope: "any" }] },
});

const about = (effects, number, kind = "nodeport") =>
  effects.filter((effect) => effect.protocol === "tcp" && effect.port === number && effect.kind === kind);
const interfacesOf = (effects) =>
  [...new Set(effects.flatMap(({ paths }) => paths.map((path) => path.interface)))].sort();

describe("a firewall under Cilium", () => {
  it("closes sockets, and says that it cannot close NodePorts, hostPorts and external addresses", async () => {
    const { closes, remains } = await plan(ciliumFactsWithApi("c119-default"), ON_LOOPBACK);
    assert.deepEqual(
      [interfacesOf(about(closes, 2222, "socket")), about(remains, 2222, "socket")],
      [["eth0", "eth1"], []],
    );
    for (const [port, kind] of [
      [30080, "nodeport"],
      [8081, "hostport"],
      [8443, "service"],
    ]) {
      assert.deepEqual(about(closes, port, kind), []);
      assert.match(about(remains, port, kind)[0].reason, /^Cilium forwards it before netfilter sees it/);
    }
  });

  it("closes a NodePort that kube-proxy serves beside it", async () => {
    const { closes, remains } = await plan(ciliumFactsWithApi("c119-with-kube-proxy"), ON_LOOPBACK);
    assert.deepEqual([interfacesOf(about(closes, 30080)), about(remains, 30080)], [["eth0", "eth1"], []]);
  });

  it("closes a NodePort with its backend on the host's network, or keeps both and says so", async () => {
    const facts = ciliumFactsWithApi("c119-default");
    const closing = await plan(facts, ON_LOOPBACK);
    assert.deepEqual([about(closing.closes, 30087).length, about(closing.remains, 30087)], [1, []]);
    assert.ok(!numbers(closing.remains).includes(9090));

    const { closes, keeps, remains } = await plan(facts, excepting("host-backend"));
    assert.deepEqual([about(closes, 30087), interfacesOf(about(keeps, 30087))], [[], ["eth0", "eth1"]]);
    assert.match(about(remains, 9090, "socket")[0].reason, /look the same.*policy\.yaml:5/);
  });
});

describe("a firewall under OVN", () => {
  it("cannot close a NodePort on the uplink in shared mode, where the audit's own fix can", async () => {
    const { closes, remains, report } = await loaded(ovnFacts("ovn11-shared-default"), ON_LOOPBACK);
    assert.deepEqual([interfacesOf(about(closes, 30080)), interfacesOf(about(remains, 30080))], [["eth1"], ["breth0"]]);
    assert.match(about(remains, 30080)[0].reason, /^OVN forwards it before netfilter sees it.*portscope explain/);
    assert.match(
      report.findings.find(({ rule }) => rule === "nodeport-out-of-scope").fix,
      /hook ingress device "eth0"/,
    );
  });

  it("closes it by every way in local mode", async () => {
    const { closes, remains } = await plan(ovnFacts("ovn11-local-default"), ON_LOOPBACK);
    assert.deepEqual([interfacesOf(about(closes, 30080)), about(remains, 30080)], [["breth0", "eth1"], []]);
  });

  it("and the next audit agree that an interface's scope takes in an external address that is reached by it", async () => {
    const allow = [
      { ports: 8447, scope: "interface:eth1" },
      { ports: 8447, from: "203.0.113.0/24" },
    ];
    const { keeps, report } = await loaded(ovnFacts("ovn11-local-default"), { allow });
    assert.deepEqual(interfacesOf(about(keeps, 8447, "service")), ["breth0", "eth1"]);
    assert.deepEqual(
      reachFindings(report).filter(({ port }) => port === 8447),
      [],
    );
  });

  it("is stale for a host-network backend only once the node's own firewall lets it through", async () => {
    const policy = await policyOf(excepting("local-host"));
    const stale = (facts) => audit(facts, policy).findings.find(({ rule }) => rule === "firewall-stale")?.ports;
    const { after } = await loaded(ovnFacts("ovn11-shared-input-drop"), excepting("local-host"));
    assert.equal(stale(after), undefined);
    const table = after.netfilter.tables.filter(isGeneratedTable);
    const opened = ovnFacts("ovn11-shared-default");
    opened.netfilter = { ...opened.netfilter, tables: [...opened.netfilter.tables, ...table] };
    assert.deepEqual(stale(opened), [30087]);
  });

  it("lets a host-network backend in from OVN's masquerade address alone", async () => {
    const { closes, remains } = await plan(ovnFacts("ovn11-shared-default"), excepting("host"));
    const senders = about(remains, 9091, "socket").flatMap(({ paths }) => paths.flatMap(({ sources }) => sources));
    assert.deepEqual([...new Set(senders)], ["169.254.0.1/32", "fd69::1/128"]);
    assert.ok(about(closes, 30088).every(({ paths }) => paths.every(({ address }) => address === "127.0.0.1")));
  });
});

describe("a firewall for a random policy holds on the captured node", () => {
  const scenes = [
    ...CILIUM_SCENES.map((name) => [name, ciliumFactsWithApi]),
    ...OVN_SCENE_NAMES.map((name) => [name, ovnFacts]),
  ];
  for (const [seed, [name, factsOf]] of scenes.entries())
    it(name, () => assertRandomPoliciesHold(factsOf(name), seed, 1));
});
