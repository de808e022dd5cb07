import assert from "node:assert/strict";
import { createAnalyzer } from "../../../../agent/audit/analyzer.ts";
import { createSettler, readSettled, SETTLE_MS } from "../../../../agent/audit/settle.ts";
import { loadFactsSchema } from "../../../../collectors/facts.ts";
import { clusterFacts, findingsOf, pod } from "../../../support/cluster-facts.ts";
import { pasted } from "../../../support/judging.ts";
import { SCENES } from "../../../support/scenes.ts";

const STALE = "k134-iptables-stale";
const WEB = "stale-forward/tcp/30080/default/web";
const AWAY = { staleSince: "2027-01-15T09:00:00Z" };
const ids = async (facts) =>
  (await findingsOf("stale-forward", facts)).map(({ id, certain }) => id + (certain ? "" : "?"));

const factsSchema = await loadFactsSchema();

describe("stale-forward", () => {
  it("fires on the one scene whose Service was deleted", async () => {
    for (const scene of SCENES.filter((name) => name.startsWith("k"))) {
      assert.deepEqual(await ids(clusterFacts(scene)), scene === STALE ? [WEB] : [], scene);
    }
  });

  it("fires when another Service has the number now, and is skipped when Services were not read", async () => {
    const { services } = clusterFacts("k134-iptables-default").kubernetes;
    const renamed = services.map((service) => (service.name === "web" ? { ...service, name: "shop" } : service));
    assert.deepEqual(await ids(clusterFacts(STALE, { services: renamed })), [WEB]);
    assert.deepEqual(await ids(clusterFacts(STALE, { services: undefined })), []);
  });

  describe("for a hostPort", () => {
    const hostPorts = [
      ...[8080, 8081, 8082, 8083].map((port) => ({ protocol: "tcp", port })),
      { protocol: "udp", port: 8053 },
    ];
    const portmap = (changes) => clusterFacts("host-cni-portmap", changes);
    const withPod = (changes) => ids(portmap({ pods: [pod("edge", { hostPorts, ...changes })] }));

    it("fires only for a port that no pod asks for", async () => {
      assert.deepEqual(await withPod({}), []);
      assert.deepEqual(await withPod({ hostPorts: hostPorts.slice(1) }), ["stale-forward/tcp/8080"]);
    });

    it("fires when the rule leads to a predecessor's address, but not while a pod has none yet", async () => {
      assert.equal((await withPod({ addresses: ["10.244.0.9"] })).length, hostPorts.length);
      assert.deepEqual(await withPod({ addresses: [] }), []);
    });

    it("gives a search that finds the rule", async () => {
      const [finding] = await findingsOf("stale-forward", portmap({}));
      assert.deepEqual(pasted(finding), [
        "iptables-save | grep -e '--dport 8053 -j DNAT' | grep -Fw 10.244.0.2",
        "ip6tables-save | grep -e '--dport 8053 -j DNAT' | grep -Fw fd00:244::2",
      ]);
    });

    it("is uncertain outside the pod networks", async () => {
      const node = { labels: {}, internalAddresses: [], podCidrs: ["10.42.0.0/24"] };
      assert.ok((await ids(portmap({ node }))).includes("stale-forward/tcp/8080?"));
    });
  });

  describe("in a single pass", () => {
    async function pass(...scenes) {
      const facts = await readSettled(async () => clusterFacts(scenes.shift()), 0);
      assert.deepEqual(scenes, []);
      // As a snapshot is judged.
      return ids(factsSchema.parse(JSON.parse(JSON.stringify(facts))));
    }

    it("reads once when nothing is amiss", async () => assert.deepEqual(await pass("k134-iptables-default"), []));

    it("reports what both readings show, and not what the second has lost", async () => {
      assert.deepEqual(await pass(STALE, STALE), [WEB]);
      assert.deepEqual(await pass(STALE, "k134-iptables-default"), []);
    });

    it("holds back what only the second reading shows", async () => {
      const readings = [clusterFacts(STALE), clusterFacts(STALE, { services: [] })];
      assert.deepEqual(await ids(await readSettled(async () => readings.shift(), 0)), [WEB]);
    });
  });

  describe("in the agent", () => {
    function agent() {
      let time = 0;
      const settle = createSettler(createAnalyzer(), () => time);
      return (seconds, facts) => {
        time = seconds * 1000;
        return settle(facts);
      };
    }
    const LATE = SETTLE_MS / 1000;

    it("reports an orphan once it has lasted, though nothing else changes", async () => {
      const [scan, facts] = [agent(), clusterFacts(STALE)];
      const first = await scan(0, facts);
      assert.deepEqual(await ids(first), []);
      assert.equal((await scan(LATE - 1, facts)).kubernetes, first.kubernetes);
      assert.deepEqual(await ids(await scan(LATE, facts)), [WEB]);
    });

    it("counts afresh after the Service has been back", async () => {
      const scan = agent();
      await scan(0, clusterFacts(STALE));
      await scan(1, clusterFacts("k134-iptables-default"));
      assert.deepEqual(await ids(await scan(60, clusterFacts(STALE))), []);
    });

    it("confirms nothing while the API is away, and keeps what it had confirmed", async () => {
      const scan = agent();
      await scan(0, clusterFacts(STALE, AWAY));
      assert.deepEqual(await ids(await scan(600, clusterFacts(STALE, AWAY))), []);
      assert.deepEqual(await ids(await scan(601, clusterFacts(STALE))), []);
      assert.deepEqual(await ids(await scan(601 + LATE, clusterFacts(STALE))), [WEB]);
      assert.deepEqual(await ids(await scan(700, clusterFacts(STALE, AWAY))), [`${WEB}?`]);
    });
  });
});
