import assert from "node:assert/strict";
import { join } from "node:path";
import { scoreCaptured } from "../../support/captured-probes.ts";
import { CILIUM_SCENES, ciliumFacts, ciliumFactsWithApi, ciliumFolder } from "../../support/cilium-scenes.ts";
import { claimFor } from "../../support/claims.ts";
import { reportOn } from "../../support/cluster-facts.ts";
import { PORTSCOPE, run } from "../../support/processes.ts";
import { scratch } from "../../support/scratch.ts";

const FROM_OUTSIDE = { protocol: "tcp", address: "198.51.100.10", from: "outside" };

async function explain(name, port) {
  const folder = scratch({ "node.json": JSON.stringify({ snapshotVersion: 2, ...ciliumFacts(name) }) });
  return (await run([PORTSCOPE, "explain", port, "--snapshot", join(folder, "node.json")])).stdout;
}

describe("Cilium, from a snapshot", () => {
  for (const name of CILIUM_SCENES) {
    it(`${name}: calls every real probe right`, async () => {
      const { complete, ports } = await reportOn(ciliumFacts(name));
      assert.deepEqual([complete, scoreCaptured(ciliumFolder(name), ports).wrong], [true, []]);
    });
  }

  it("gives unknown on a snapshot that 0.1.0 took, which holds no maps", async () => {
    const { complete, ports } = await reportOn(ciliumFacts("c119-input-drop", "snapshot-0.1.0.json.gz"));
    const claims = [30080, 30086].map((port) => claimFor(ports, { ...FROM_OUTSIDE, port }));
    assert.deepEqual([complete, claims], [false, ["unknown", "unknown"]]);
  });

  for (const name of ["c119-default", "c116-default"]) {
    it(`${name}: with the API, every forward has its owner, and none is inferred or stale`, async () => {
      const { ports, findings } = await reportOn(ciliumFactsWithApi(name));
      const forwards = ports.filter(({ kind }) => kind !== "socket");
      assert.ok(forwards.length > 15);
      assert.deepEqual(
        forwards
          .filter(({ owner, evidence }) => owner.namespace === undefined || evidence !== "observed")
          .map(({ kind, protocol, port }) => `${kind} ${protocol}/${port}`),
        [],
      );
      assert.ok(!findings.some(({ rule }) => rule === "stale-forward"));
    });
  }

  it("does not know whether a forward drop stops a pod's NodePort when the routing mode was not read", async () => {
    const facts = ciliumFacts("c119-forward-drop");
    delete facts.bpf.cilium.hostRouting;
    const { complete, ports } = await reportOn(facts);
    assert.deepEqual([complete, claimFor(ports, { ...FROM_OUTSIDE, port: 30080 })], [false, "unknown"]);
  });

  it("explains a verdict by the map entry that decided", async () => {
    assert.match(
      await explain("c119-default", "tcp/30086"),
      /198\.51\.100\.10 on eth0: open\n +the NodePort entry 198\.51\.100\.10:30086\/tcp in Cilium's map cilium_lb4_services_v2 takes it\n +its backend is on another host/,
    );
    assert.match(
      await explain("c119-host-firewall-tc", "tcp/2222"),
      /Cilium's host policy map does not allow identity/,
    );
  });
});
